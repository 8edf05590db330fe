"""How a run stands, in a few lines, with the command that goes on from there."""

from utils.cli.rendering import print_record
from utils.cli.shell.results import hosts_of, print_groups
from utils.cli.shell.screen import STATUS_COLOURS
from utils.cli.shell.shell import Shell
from utils.shaping.values import Json

_OUTSTANDING = ("not_started", "running", "pending_approval", "purpose_required")


def print_report(shell: Shell, envelope: Json, was_streamed: bool) -> None:
    data = envelope.get("data") or {}
    if "counts" in data:
        _print_outcomes(shell, envelope, was_streamed)
    elif envelope["status"] == "success":  # a dry run
        print_record(data)
        shell.screen.say(envelope.get("note", ""))
    else:
        shell.complain(envelope)
        if "run_id" in envelope:
            shell.suggest("To see how it stands", "runs", "show", envelope["run_id"])


def _print_outcomes(shell: Shell, envelope: Json, was_streamed: bool) -> None:
    groups, counts = envelope["data"]["groups"], envelope["data"]["counts"]
    # A check's output is not streamed, since only a failed one's is read.
    unseen = [g for g in groups if not was_streamed or g.get("error_code") == "check_failed"]
    print_groups(shell.screen, [group for group in unseen if group.keys() & {"output", "lines"}])

    troubles: dict[tuple[str, str], list[str]] = {}
    for group in groups:
        if group["status"] != "success" or "output_note" in group:
            troubles.setdefault((group["status"], _reason(group)), []).append(hosts_of(group))
    for (status, reason), hosts in troubles.items():
        line = f"{','.join(hosts)}: {status.replace('_', ' ')}. {reason}".rstrip()
        shell.screen.say(line, STATUS_COLOURS.get(status, "yellow"))
    shell.remark_on(envelope, "joined", "stopped_because", "message")

    run_id, succeeded, total = envelope["run_id"], counts.get("success", 0), sum(counts.values())
    colour = "green" if succeeded == total else None
    shell.screen.say(f"{succeeded} of {total} hosts succeeded (run {run_id}).", colour)
    if "skipped" in counts:
        more = f"--max-failures={envelope['failed_count'] + 1}"
        shell.suggest("To go on past the failures", "runs", "continue", run_id, more)
    elif any(status in counts for status in _OUTSTANDING) and "run_status" not in envelope:
        shell.suggest("To continue", "runs", "continue", run_id)


def _reason(group: Json) -> str:
    exit_code = f"Exit code {group['exit_code']}." if group.get("exit_code") else None
    said = (group.get(key) for key in ("message", "sudo_hint", "output_note"))
    return " ".join(filter(None, [exit_code, *said]))
