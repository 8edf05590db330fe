"""Asking a person before something is destroyed.

Clients show about four lines and may collapse newlines, so a question says the most important
thing first, and needs no line break to be read rightly.
"""

import re
from collections.abc import Mapping
from typing import Any

from utils.errors import ApiError, AuthError, Refused, UpstreamError
from utils.handler.call import Call
from utils.handler.caller import Answer
from utils.handler.declaration import Confirm
from utils.shaping.rows import dig, name_from
from utils.shaping.values import Json

FITS_CHARS = 160
LONGEST_QUOTE = 2000

_BY_ITSELF = "A client that runs unattended gives this answer by itself."
_ASK_THEM = "Do not try another way. Ask the user what they want."
_REFUSALS = {
    Answer.NO: ("not_confirmed", "The person did not agree.", _ASK_THEM),
    Answer.WRONG_NAME: (
        "name_mismatch",
        "The name that was typed is not the target's.",
        "If the user still wants it, make the call again so that they can retype it.",
    ),
    Answer.DECLINED: ("confirmation_declined", f"It was declined. {_BY_ITSELF}", _ASK_THEM),
    Answer.CANCELLED: (
        "confirmation_cancelled",
        f"The question was closed without an answer. {_BY_ITSELF}",
        "Tell the user. They can answer in an interactive session, or use the Alpacon console.",
    ),
}


def will_ask(call: Call) -> bool:
    return call.caller.can_confirm and call.session.runtime.settings.confirm != "never"


async def confirm(
    call: Call, action: str, details: str = "", *, retype: str | None = None, always: bool = False
) -> None:
    """Return only if the call may go on. It must come before any write: the call may be rerun.

    `action` is the question without its mark. With `always`, a client that cannot ask is refused.
    """
    spec, mode = call.spec, call.session.runtime.settings.confirm
    assert spec.confirm or spec.asks or spec.host_text, f"{spec.name} does not declare that it asks"
    if mode == "never":
        return
    if not call.caller.can_confirm:
        if always or mode == "required":
            raise Refused(
                "This needs a person's confirmation, and the client cannot ask for one.",
                code="confirmation_unavailable",
                next_action="Nothing was sent. A person can do it in the Alpacon console, or "
                f"in a terminal with `alpacon-gateway call {spec.name}`.",
            )
        call.notes["confirmation"] = "The gateway asked nobody, since this client cannot ask."
        return
    target = call.api.target
    question = f"{action} in workspace {target.workspace} ({target.region})? {details}".strip()
    with call.clock.stopped():
        answer = await call.caller.confirm(call.cleaner.question(question), retype)
    if answer is not Answer.YES:
        code, reason, step = _REFUSALS[answer]
        raise Refused(f"{reason} Nothing was sent.", code=code, next_action=step)


def marked_off(label: str, text: str) -> str:
    """A caller's text for a question. Its ends, line breaks and hidden characters all show."""

    def spelt_out(character: str) -> str:
        if character == "\n":
            return " ⏎ "
        if character in "«»⏎" or not character.isprintable():
            return character.encode("unicode_escape").decode()
        return character

    about = f"{len(text):,} characters"
    if len(text) > LONGEST_QUOTE:
        about += f", of which only the first {LONGEST_QUOTE:,} follow"
    elif len(text) > FITS_CHARS:
        about += ", which may not all fit here"
    if "\n" in text:
        about += "; ⏎ is a line break"
    return f"{label} ({about}): «{''.join(map(spelt_out, text[:LONGEST_QUOTE]))}»"


async def record_at(call: Call, path: str) -> Json | None:
    """The record that a question is about. One that is gone raises, so nobody is asked in vain."""
    try:
        return await call.api.record(path)
    except UpstreamError as error:
        if isinstance(error, AuthError) or (isinstance(error, ApiError) and error.status == 404):
            raise
        return None  # a token may be allowed to delete what it cannot read


async def confirm_target(call: Call, declared: Confirm, arguments: Mapping[str, Any]) -> None:
    path = declared.path.format(**arguments)
    target_id = path.split("/")[-2]
    record = await record_at(call, path) if will_ask(call) else None
    if record and declared.futile and (reason := declared.futile(record, arguments)):
        raise Refused(f"{reason} Nothing was sent.", code="would_be_refused")
    if record and declared.named_by:
        field, table = declared.named_by
        linked = dig(record, field, "id") or record.get(field)
        record = await record_at(call, f"{table}{linked}/") if linked else record

    name = re.sub(r'[\s"]+', " ", call.cleaner.text(name_from(record, declared.label))).strip()
    name = name[:200]
    details = [effect for switch, effect in declared.effects.items() if arguments.get(switch)]
    details.append(f"Its id is {target_id}." if name else "Its name could not be read.")
    await confirm(
        call,
        f'{declared.action} "{name or target_id}"',
        " ".join(details),
        retype=(name or target_id) if declared.retype else None,
        always=declared.retype,
    )
