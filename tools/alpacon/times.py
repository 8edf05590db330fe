"""Time arguments. The caller writes a time as people do, and the tool receives ISO 8601."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from utils.errors import ApiError, AuthError, InvalidArgument
from utils.handler import Call
from utils.handler.params import must
from utils.handler.schema import Lookup
from utils.shaping.rows import dig

AHEAD, BACK = 1, -1

_SECONDS_IN = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for name in names.split()
}
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+)")
_RELATIVE = re.compile(
    r"(?:(?:now ?)?(?P<sign>[+-]) ?|(?P<in>in ))?"
    r"(?P<span>(?:[0-9]+(?:\.[0-9]+)? ?[a-z]+ ?)+?)(?P<ago> ago)?"
)
_EPOCH = re.compile(r"(?P<seconds>[0-9]{9,10}(?:\.[0-9]+)?)|(?P<milliseconds>[0-9]{13})")
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>yesterday|today|tomorrow)? ?(?:at )?"
    r"(?:(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?)?"
)
_FORMS = "must be a time: ISO 8601, 2h, now-1h, yesterday, 14:00 or epoch seconds"


def stamp(moment: datetime, zone: tzinfo = UTC) -> str:
    return moment.astimezone(zone).isoformat(timespec="seconds").replace("+00:00", "Z")


def zone_in_use(call: Call) -> tzinfo:
    """The workspace's zone if the caller wrote a time in it, so that the answer is in it too."""
    name = call.notes.get("time_zone", "UTC")
    return UTC if name == "UTC" else ZoneInfo(name)


def note_time(call: Call, argument: str, used: str) -> str:
    call.notes.setdefault("times", {})[argument] = used
    return used


def _without_a_zone(words: str, now: datetime, direction: int) -> datetime | None:
    """A time that is the same everywhere: epoch seconds, or a distance from now."""
    if words == "now":
        return now
    if epoch := _EPOCH.fullmatch(words):
        seconds = float(epoch["seconds"] or int(epoch["milliseconds"]) / 1000)
        return datetime.fromtimestamp(seconds, UTC)
    relative = _RELATIVE.fullmatch(words)
    amounts = _AMOUNT.findall(relative["span"]) if relative else []
    if not relative or any(unit not in _SECONDS_IN for _, unit in amounts):
        return None
    if relative["sign"] == "-" or relative["ago"]:
        direction = BACK
    elif relative["sign"] or relative["in"]:
        direction = AHEAD
    seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in amounts)
    return now + timedelta(seconds=direction * seconds)


def _on_the_clock(words: str, now: datetime, direction: int) -> datetime:
    """A time as a wall clock shows it, in the zone of `now`. A day alone is its start."""
    written = _DAY_AND_CLOCK.fullmatch(words)
    if not written:
        return datetime.fromisoformat(words.upper()).replace(tzinfo=now.tzinfo)
    hour, minute, second = (int(written[part] or 0) for part in ("hour", "minute", "second"))

    def on(day: date) -> datetime:
        return datetime.combine(day, time(hour, minute, second), now.tzinfo)

    if written["day"]:
        return on(now.date() + timedelta(days=_DAYS[written["day"]]))
    is_on_the_wrong_side = (on(now.date()) > now) != (direction == AHEAD)
    return on(now.date() + timedelta(days=direction if is_on_the_wrong_side else 0))


async def _workspace_zone(call: Call) -> tzinfo:
    if "time_zone" not in call.notes:
        try:
            name = dig(await call.api.get("workspaces/preferences/-/"), "timezone")
        except ApiError as error:
            # A passing failure must not move a schedule by hours.
            if error.transient or isinstance(error, AuthError):
                raise
            name = None
        try:
            call.notes["time_zone"] = ZoneInfo(str(name)).key
        except (KeyError, ValueError, OSError):
            call.notes["time_zone"] = "UTC"
    return zone_in_use(call)


def _has_a_zone(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False


async def _resolve(direction: int, call: Call, text: str, argument: str) -> str:
    text = " ".join(text.split())
    if re.search(r"[0-9] ?M(?![A-Za-z])", text):
        raise InvalidArgument(argument, "has M, which could mean months. Write m, or days")
    with_offset = re.sub(r" ?(UTC|GMT)$", "Z", text.upper())
    if _has_a_zone(with_offset):
        return note_time(call, argument, with_offset)
    words, now = text.lower(), datetime.now(UTC)
    try:
        if moment := _without_a_zone(words, now, direction):
            return note_time(call, argument, stamp(moment))
        _on_the_clock(words, now, direction)  # what is no time costs no request
        zone = await _workspace_zone(call)
        moment = _on_the_clock(words, now.astimezone(zone), direction)
        return note_time(call, argument, stamp(moment, zone))
    except (ValueError, OverflowError):
        raise InvalidArgument(argument, _FORMS) from None


def _epoch_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _is_short_text(text: str) -> bool:
    return 0 < len(text.strip()) <= 64


_Written = Annotated[str, BeforeValidator(_epoch_as_text), must(_is_short_text, _FORMS)]
Timestamp = Annotated[_Written, Lookup(partial(_resolve, AHEAD)), "ISO 8601, 2h or 14:00"]
"""For an expiry or a schedule: `2h` and `14:00` look ahead."""
PastTime = Annotated[_Written, Lookup(partial(_resolve, BACK)), "ISO 8601, 2h, yesterday or 14:00"]
