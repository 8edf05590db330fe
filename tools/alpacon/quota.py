"""A service token's hourly allowance of requests, which one large job could use up."""

from utils.errors import Refused
from utils.handler import Call


async def refuse_over_quota(call: Call, requests: int, advice: str, share: float = 1) -> None:
    """Refuse a job that needs over `share` of the hour. `advice` says how to narrow it."""
    quota = call.session.runtime.settings.hourly_quota
    if call.api.target.is_service_token and requests > share * quota:
        raise Refused(
            f"This would take about {requests:,} requests, and a service token gets "
            f"{quota:,} an hour. It was not started.",
            code="over_quota",
            next_action=advice,
        )
