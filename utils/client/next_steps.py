"""What to do about each of Alpacon's error codes."""

_NEW_SESSION = "Create another with work_session_create."
_WIDEN_SESSION = "Widen it with work_session_update (may need approval), or create another."
_SIGN_IN_MFA = "A person must sign in again with MFA; refreshing the token will not help."
_FREE_ONE = "The plan's cap is reached. Do not retry: free one up, or upgrade the plan."
_MONTHLY = "The plan's monthly volume is used up. Do not retry before it resets, or upgrade."
_RESTART_WALK = "Start again without a cursor."
_USE_SHELL = "Use execute_command with a shell line instead."
_OTHER_USERNAME = "A person must choose another username in the Alpacon console."

BY_CODE = {
    "work_session_required": (
        "Pass work_session_id: find an active one with work_session_list, or request one with "
        "work_session_create."
    ),
    "work_session_not_active": (
        "Read it with work_session_get. If it is pending or approved, work_session_wait; "
        "otherwise create another."
    ),
    "work_session_not_usable": f"The work session has ended. {_NEW_SESSION}",
    "work_session_expired": f"The work session has expired. {_NEW_SESSION}",
    "work_session_scope_not_allowed": f"The work session lacks this scope. {_WIDEN_SESSION}",
    "work_session_server_not_allowed": f"The work session lacks this server. {_WIDEN_SESSION}",
    "work_session_assignee_mismatch": "That work session is someone else's. Use your own.",
    "work_session_extension_reason_required": "Give a reason for the extension.",
    "work_session_mod_already_pending": "One change is already queued. Wait for its decision.",
    "command_inline_credential": (
        "The line holds a secret. Move it to env; in a script, read it on the host."
    ),
    "api_token_acl_not_allowed": (
        "The command, server or path is outside this token's ACL. This is final: an "
        "administrator must widen the ACL."
    ),
    "command_acl_moved": "Command ACLs are now changed only in the Alpacon console. Stop here.",
    "auth_mfa_required": f"This action needs a fresh MFA. {_SIGN_IN_MFA}",
    "auth_token_mfa_missing": _SIGN_IN_MFA,
    "auth_verification_unavailable": (
        "Alpacon could not check the credential. Try again shortly; do not sign in again."
    ),
    **{f"{axis}_limit_exceeded": _FREE_ONE for axis in ("server", "user", "application")},
    **{f"{axis}_limit_exceeded": _MONTHLY for axis in ("websh", "webftp", "websh_share")},
    "workspace_extension_plan_required": "This extension needs a higher plan. Do not retry.",
    "workspace_extension_not_enabled": "An administrator must enable this workspace extension.",
    "server_busy_with_user_work": (
        "A terminal, transfer or command is open. Try later, or pass force=true, which kills it."
    ),
    "server_cannot_be_deleted": "The server is still connected. Pass auto=true to remove it.",
    "server_pam_install_requires_sudo_with_mfa": "An administrator must enable sudo with MFA.",
    "server_pam_install_unsupported": "This host cannot take the PAM module. Do not retry.",
    "server_pam_install_in_progress": "An installation is under way. Wait for it.",
    "file_exec_unsupported_agent": f"This needs Alpamon 2.8.3+, not on Windows. {_USE_SHELL}",
    "file_exec_assessor_disabled": f"Verified files are switched off. {_USE_SHELL}",
    "file_exec_invalid_path": "Give absolute paths for the file and the interpreter.",
    "file_exec_content_too_large": "Keep the script within 65,536 bytes.",
    "file_exec_empty_content": "Give the script's content.",
    "file_exec_line_too_long": "Shorten the path or the arguments.",
    "file_exec_invalid_reuse_days": "Give reuse_days from 1 to 366.",
    "file_exec_reuse_exceeds_max": "Lower reuse_days to the workspace's ceiling (90 by default).",
    **{
        f"file_exec_{field}_not_allowed": f"A verified file takes no {field}. Leave it out."
        for field in ("line", "data", "env")
    },
    "webftp_transfer_in_progress": "The transfer is still running. Ask webftp_check_status later.",
    "api_cursor_expired": _RESTART_WALK,
    "api_invalid_cursor": _RESTART_WALK,
    "metrics_alert_rule_preview_window_too_long": "Lower window_s to 7 days or less.",
    "metrics_alert_rule_preview_too_many_servers": "Name at most 20 servers.",
    "metrics_alert_rule_preview_too_many_samples": "Shorten window_s, or name fewer servers.",
    "metrics_alert_rule_preview_servers_required": "Name the servers to preview the rule on.",
    "server_not_found": "Give the servers by name in hosts, or see list_servers.",
    **{
        f"preferences_agent_rollout_{code}": f"Correct {part} of agent_rollout_policy."
        for code, part in {
            "policy_invalid": "the shape",
            "mode_invalid": "mode",
            "mode_unavailable": "mode",
            "window_days_invalid": "window.days",
            "window_start_hour_invalid": "window.start_hour",
            "window_length_invalid": "window.length_hours",
            "window_timezone_invalid": "window.timezone",
        }.items()
    },
    "user_username_required": "The user must first set an OS username in the Alpacon console.",
    **{f"user_username_{why}": _OTHER_USERNAME for why in ("invalid", "disallowed", "in_use")},
    "user_username_already_set": "The username is set and cannot be changed. Use it as it is.",
    "approval_superuser_approve_required": "Only a superuser can approve that choice.",
    "api_token_already_expired": "An expired token cannot be changed. Create a new one.",
    "api_token_exists": "A token of that name exists. Choose another name.",
    "cert_authority_cannot_be_deleted": "This authority cannot be deleted. Do not retry.",
    "note_pin_limit_exceeded": "A server holds three pinned notes at most. Unpin one first.",
}

BY_STATUS = {
    400: "Correct the request and send it again.",
    401: "The credential is wrong, expired or revoked. A person must replace it or sign in again.",
    402: "This needs a higher plan. Do not retry.",
    403: "This credential lacks the scope or role. An administrator must grant it; do not retry.",
    404: "Check the id with the matching list tool. Self-hosted Alpacon lacks some endpoints.",
    429: "The rate limit is reached. Wait (see retry_after, in seconds), then try again.",
}

TOKEN_ADMINISTRATION = (
    "Alpacon does not let API tokens manage tokens. Use the console, a login token or remote mode."
)


def next_step(code: str, status: int, path: str) -> str:
    if code in BY_CODE:
        return BY_CODE[code]
    if status == 403 and "/api/auth/tokens/" in path:
        return TOKEN_ADMINISTRATION
    if status < 400:
        return "Redirects are not followed. Correct the workspace URL."
    return BY_STATUS.get(status, "Try again shortly." if status >= 500 else BY_STATUS[400])
