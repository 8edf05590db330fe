"""Any tool's result for a person: its data on stdout, and what is said about it on stderr."""

from typing import Any

from utils.cli.rendering import flattened, is_table, print_record, print_rows, words
from utils.cli.shell.exactness import TEXTS
from utils.cli.shell.screen import STATUS_COLOURS, Screen
from utils.shaping.values import Json


def print_result(screen: Screen, envelope: Json) -> None:
    about = {key: value for key, value in envelope.items() if key not in ("data", "status")}
    about |= _print_data(screen, envelope.get("data"))
    if onward := about.pop("call_again_with", None):
        pairs = " ".join(f"{name}={value}" for name, value in onward.items())
        about["more"] = f"add --all, or {pairs}"
    screen.say(envelope["status"], STATUS_COLOURS.get(envelope["status"], "yellow"))
    for key, value in flattened(about):
        if value is not None:
            screen.say(f"  {key}: {words(value)}", "bright_black")


def _texts_of(record: Json) -> list[str]:
    return [record[key] for key in TEXTS if isinstance(record.get(key), str)]


def _facts_of(record: Json) -> Json:
    return {k: v for k, v in record.items() if not (k in TEXTS and isinstance(v, str))}


def _print_data(screen: Screen, data: Any) -> Json:
    """Returns the facts that are left for stderr."""
    if is_table(data):
        print_rows(data)
    elif not isinstance(data, dict):
        screen.write("" if data is None else f"{words(data)}\n")
    elif _texts_of(data):
        screen.write("".join(_texts_of(data)))
        return {key: value for key, value in _facts_of(data).items() if key != "status"}
    elif is_table(data.get("results")):
        print_rows(data["results"])
        return {key: value for key, value in data.items() if key not in ("results", "next")}
    elif is_table(data.get("groups")) and any(map(_texts_of, data["groups"])):
        print_groups(screen, data["groups"])
        return {key: value for key, value in data.items() if key != "groups"}
    else:
        print_record(data)
    return {}


def hosts_of(group: Json) -> str:
    """Where a group's hosts all differ, only the start of each line names them."""
    lines = (group.get("lines") or group.get("lines_that_differ") or "").split("\n")
    named = dict.fromkeys(line.partition(": ")[0] for line in lines if line)
    return words(group.get("hosts") or ",".join(named))


def print_groups(screen: Screen, groups: list[Json]) -> None:
    """Hosts that share an outcome, then its text as it is. A table would rewrap that."""
    for group in groups:
        facts = {k: v for k, v in _facts_of(group).items() if k not in ("hosts", "count", "status")}
        if facts.get("exit_code") == 0:
            del facts["exit_code"]
        count = group.get("count")
        who = group.get("hosts") or f"{count} hosts"
        about = ", ".join(filter(None, [group.get("status"), words(facts)]))
        screen.write(f"--- {words(who)} ({about})\n" if about else f"--- {words(who)}\n")
        for text in filter(None, _texts_of(group)):
            screen.write(text if text.endswith("\n") else f"{text}\n")
