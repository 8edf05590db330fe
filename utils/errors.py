"""The one error tree. Code raises these; the handler turns them into results."""

from typing import Any


class GatewayError(Exception):
    """A failure worded for the model: what happened, a stable code, and what to do next."""

    code = "error"
    next_action = ""

    def __init__(
        self, message: str, *, code: str = "", next_action: str = "", **details: Any
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.next_action = next_action or self.next_action
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} {self.next_action}".strip()

    def fields(self) -> dict[str, Any]:
        return {
            "error_code": self.code,
            "message": self.message,
            "next_action": self.next_action or None,
            **self.details,
        }


class ConfigError(GatewayError):
    """A setting or credential is missing or malformed."""

    code = "configuration"


class InvalidArgument(GatewayError):
    code = "validation"

    def __init__(self, field: str, problem: str) -> None:
        stop = "" if problem.endswith((".", "?")) else "."
        super().__init__(f"{field} {problem}{stop}", field=field)


class Refused(GatewayError):
    """The gateway's own policy stopped the call."""


class TooLarge(GatewayError):
    code = "too_large"


class TransferFailed(GatewayError):
    code = "transfer_failed"


class JournalUnavailable(GatewayError):
    code = "journal_unavailable"
    next_action = (
        "Nothing is sent that the journal has not recorded; reads still work. Try again shortly."
    )


class Unfinished(GatewayError):
    """The wait ended first. It becomes a `running` result, not an error."""


class Held(Unfinished):
    """A step waits for a person. It becomes a `pending_approval` result."""


class UpstreamError(GatewayError):
    """A request failed. `transient` says whether reading again may succeed."""

    transient = False
    retry_after = 0


class Unreachable(UpstreamError):
    code = "unreachable"
    next_action = "Check the network, the proxy and the workspace URL, then try again."
    transient = True


class BadReply(UpstreamError):
    code = "bad_reply"
    next_action = "Check the workspace URL, and any proxy or sign-in page in between."
    transient = True


class OutcomeUnknown(UpstreamError):
    """A write left this machine and no trustworthy answer came back."""

    code = "outcome_unknown"
    next_action = (
        "It was sent once and may have taken effect. Do not repeat it until the matching "
        "list or get tool shows that it did not."
    )


class ApiError(UpstreamError):
    """Alpacon, or its storage, answered with an error status."""

    def __init__(self, message: str, *, status: int, retry_after: int = 0, **rest: Any) -> None:
        super().__init__(message, status_code=status, retry_after=retry_after or None, **rest)
        self.status = status
        self.retry_after = retry_after
        self.transient = status in (408, 429) or status >= 500


class AuthError(ApiError):
    """The credential was refused, or lacks a fresh enough MFA."""

    @property
    def needs_mfa(self) -> bool:
        return self.code in ("auth_mfa_required", "auth_token_mfa_missing")


class InputNeeded(Exception):
    """Not a failure: the call ends with a question, and the client repeats it with the answer."""

    def __init__(self, question: Any) -> None:
        self.question = question
