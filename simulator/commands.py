"""Commands, from submission through assessment and holds to their output."""

import re
import time
import uuid
from dataclasses import dataclass, field

from simulator.access import gate, may_sudo
from simulator.approvals import request_approval
from simulator.shell import Run, interpret, read_file
from simulator.web import (
    Json,
    Refusal,
    Request,
    filtered,
    iso,
    not_found,
    numbered_page,
    require,
    route,
    seconds_of,
)
from simulator.world import Host, World

CHUNK_CHARS = 4096
RESULT_CHARS = 2**20
PURPOSE_S = 60
_FORBIDDEN = re.compile(r"rm -rf /(\s|$)|\bmkfs")
_RISKY = re.compile(r"\b(rm|reboot|shutdown|systemctl (restart|stop))\b")
_INLINE_SECRET = re.compile(r"PGPASSWORD=|mysql.* -p\S|://\w+:\w+@")


@dataclass
class Command:
    record: Json
    host: Host
    state: str = "queued"
    """Its status until it starts; after that, the clock decides."""
    sudo_allowed: bool = False
    run: Run = field(default_factory=Run)
    started_at: float | None = None
    due_at: float = 0
    """When a purpose demand lapses, or a scheduled command starts."""
    error_phase: str | None = None

    def assess(self, world: World, may_ask_purpose: bool) -> None:
        line = self.record.get("file", {}).get("content") or self.record["line"]
        if _FORBIDDEN.search(line):
            self.state = "denied"
        elif not _RISKY.search(line):
            self.start(world)
        elif may_ask_purpose:
            self.state, self.due_at = "awaiting_purpose", time.time() + PURPOSE_S
        else:
            self.state = "awaiting_approval"
            about = f"{self.host.record['name']}: {self.record['line']}"
            request_approval(world, "command", about, command=self.record["id"])

    def release(self, world: World, approved: bool) -> None:
        self.state = "rejected"
        if approved:
            self.start(world)

    def start(self, world: World, run: Run | None = None) -> None:
        if not self.host.record["is_connected"]:
            self.state, self.error_phase = "stuck", "agent_disconnected"
            return
        script = self.record["line"]
        if file := self.record.get("file"):
            script, on_host = file["content"], read_file(self.host, file["path"])
            if on_host != script.encode():
                self.error_phase = "file_hash_mismatch" if on_host else "file_open_failed"
                run = Run(exit_code=1)
        if run is None:
            world.runs.append((self.host.record["name"], script))
        self.run = run or interpret(self.host, script, self.sudo_allowed)
        self.started_at = time.time()

    def progress(self, at: float) -> float:
        if self.started_at is None or at < self.started_at:
            return 0
        return min((at - self.started_at) / self.run.seconds, 1) if self.run.seconds else 1

    def view(self, world: World) -> Json:
        now = time.time()
        timed = self.started_at is None and self.state in ("awaiting_purpose", "scheduled")
        if timed and now >= self.due_at:
            self.assess(world, may_ask_purpose=False)
        unfinished = dict.fromkeys(("success", "exit_code", "result", "handled_at"))
        view = self.record | unfinished | {"status": self.state, "error_phase": self.error_phase}
        if self.started_at is None:
            demanded = self.state == "awaiting_purpose"
            return view | {"purpose_expires_at": iso(self.due_at) if demanded else None}
        if self.progress(time.time()) < 1:
            return view | {"status": "running"}
        return view | {
            "status": "failed" if self.run.exit_code else "success",
            "success": not self.run.exit_code,
            "exit_code": self.run.exit_code,
            "result": "" if world.variants.output_in == "chunks" else _capped(self.run.output),
            "elapsed_time": self.run.seconds,
            "handled_at": iso(self.started_at + self.run.seconds),
        }


def _capped(output: str) -> str:
    if len(output) <= RESULT_CHARS:
        return output
    half, missing = RESULT_CHARS // 2, len(output) - RESULT_CHARS
    return f"{output[:half]}\n... [{missing} bytes truncated] ...\n{output[-half:]}"


def new_command(world: World, host: Host, line: str, **fields: object) -> Command:
    record = {
        "id": str(uuid.uuid4()),
        "shell": "internal",
        "line": line,
        "added_at": iso(time.time()),
        "server": host.ref,
        "requested_by": world.me,
        "work_session": None,
        **fields,
    }
    command = world.commands[str(record["id"])] = Command(record, host)
    return command


def _find(world: World, command_id: str) -> Command:
    if command_id not in world.commands:
        raise not_found()
    return world.commands[command_id]


@route("POST", "events/commands/")
def submit(world: World, request: Request) -> tuple[int, object]:
    body = request.body
    require(body, "server", *(() if "file" in body else ("shell", "line")))
    if body["server"].lower() not in world.hosts:
        raise Refusal(400, server=["No such server."])
    session = gate(world, request, "command")
    line = body.get("line") or f"{body['file']['interpreter']} {body['file']['path']}"
    if _INLINE_SECRET.search(line):
        raise Refusal(400, "command_inline_credential")
    kept = {k: v for k, v in body.items() if k not in ("server", "line", "work_session")}
    under = {"id": session["id"]} if session else None
    command = new_command(world, world.host(body["server"]), line, **kept, work_session=under)
    command.sudo_allowed = may_sudo(session, line)
    if body.get("scheduled_at"):
        command.state, command.due_at = (
            "scheduled",
            seconds_of(body["scheduled_at"], "scheduled_at"),
        )
    else:
        command.assess(
            world, bool(body.get("purpose_demand_supported") and not body.get("purpose"))
        )
    return 201, [command.record] if world.variants.submit_returns_array else command.record


@route("GET", "events/commands/")
def list_commands(world: World, request: Request) -> Json:
    records = filtered(request, [each.record for each in reversed(world.commands.values())])
    return numbered_page(request, records, lambda row: world.commands[row["id"]].view(world))


@route("GET", "events/commands/*/")
def read_command(world: World, request: Request, command_id: str) -> Json:
    return _find(world, command_id).view(world)


@route("GET", "events/commands/*/chunks/")
def read_chunks(world: World, request: Request, command_id: str) -> Json:
    command = _find(world, command_id)
    if request.query.get("seq__lte") == "":
        raise Refusal(400, seq__lte=["Enter a number."])
    output = "" if world.variants.output_in == "result" else command.run.output
    share = command.progress(time.time() - world.variants.chunk_delay_s)
    arrived = -(-int(len(output) * share) // CHUNK_CHARS)

    def chunk(seq: int) -> Json:
        return {"seq": seq, "content": output[seq * CHUNK_CHARS : (seq + 1) * CHUNK_CHARS]}

    return numbered_page(request, range(int(request.query.get("seq__gte", 0)), arrived), chunk)


@route("POST", "events/commands/*/purpose/")
def state_purpose(world: World, request: Request, command_id: str) -> Json:
    require(request.body, "purpose")
    command = _find(world, command_id)
    if command.view(world)["status"] != "awaiting_purpose":
        raise Refusal(400, detail="No purpose is being asked for.")
    command.record["purpose"] = request.body["purpose"]
    command.assess(world, may_ask_purpose=False)
    return command.view(world)
