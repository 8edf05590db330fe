"""The prompts."""

from utils.handler.workflow import Workflow

WORKFLOWS = (
    Workflow(
        "work_session_workflow",
        "Get the narrowest access that does a job, approved by a person.",
        {"intent": "What is to be done", "servers": "Names or ids of the servers"},
        ("intent",),
        (
            "See with `list_servers` which hosts the names select. If one is ambiguous, ask.",
            "See with `work_session_list` whether an active session already covers the job.",
            "If none does, call `work_session_create` with only the scopes and servers needed, a "
            "short expiry, and a description from which the approver can judge the job.",
            "Only a person can approve. Tell the user, then call `work_session_wait`.",
            "Approvers can narrow scopes and servers: read what was granted before you start.",
            "If the job is called off while it is pending, use `work_session_cancel`.",
        ),
    ),
    Workflow(
        "guarded_execution",
        "Work inside an approved work session.",
        {"work_session_id": "The active work session"},
        ("work_session_id",),
        (
            "Check its scopes, servers and expiry with `work_session_get`.",
            "Pass work_session_id and a truthful purpose to every `execute_command`.",
            "On purpose_required, answer at once with `state_command_purpose`.",
            "On running or pending_approval, wait with `get_command`. Never submit it again.",
            "For many hosts, use `execute_command_multi_server` with batch_size and a check, and "
            "`continue_fleet_run` while it is running.",
            "Change a file with `edit_remote_file`: dry_run first, then with validate.",
            "If an edit was wrong, `undo_remote_edit` puts the earlier bytes back.",
            "If sudo is denied, follow sudo_hint; `work_session_add_sudo_policy` asks for more.",
            "A denial or rejection is final. Report it, and seek no way around it.",
            "When the job is done, call `work_session_close`.",
        ),
    ),
    Workflow(
        "incident_response",
        "Diagnose first, changing nothing; then fix under approval.",
        {"server_id": "The server in trouble, if known", "workspace": "Its workspace"},
        (),
        (
            "If the server is not known, `fleet_health` with since ranks hosts by what changed.",
            "Call `triage_server`, and start from its first finding.",
            "See what else is firing with `list_alerts`.",
            "See who did what just before with `timeline`.",
            "Search logs, rotated ones too, with `search_remote_files`.",
            "If only some hosts suffer, look for drift with `compare_remote_file`.",
            "Compare package versions with `fleet_inventory`.",
            "Tell the user the likely cause, the evidence and the smallest fix before any change.",
            "Where a work session is required, request one with `work_session_create`.",
            "Apply the fix with `execute_command`, then measure again.",
            "Record what was done with `create_server_note`.",
        ),
    ),
    Workflow(
        "security_audit",
        "Answer audit questions from the record, changing nothing.",
        {"work_session_id": "A session to look into", "server_id": "A server to look into"},
        (),
        (
            "What was done in one session: `work_session_timeline`, then `work_session_records`.",
            "Who did what, on a host or by a user, in a window of time: `timeline`.",
            "What a user may do, or who may reach a host: `access_report`.",
            "Which sessions looked risky: `list_session_analyses`.",
            "Who approved what: `list_approval_requests`.",
            "A list with call_again_with is only partly read. Read on, or say so: never conclude "
            "from part of a list that something did not happen.",
        ),
    ),
)
