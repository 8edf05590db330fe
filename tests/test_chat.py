"""`chat` in a real terminal, against a loopback stand-in for the Messages API."""

import json
import shlex
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pexpect
import pytest

from tests.support import DB, ROOT, WEB, cli, environment, eventually, program, writes

pytestmark = pytest.mark.slow


class Messages(BaseHTTPRequestHandler):
    """A "model" that calls the tool it is told to as JSON, and otherwise repeats what it got."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(asked)
        last = asked["messages"][-1]["content"]
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": asked["model"],
            "content": [],
        }
        message["usage"] = {"input_tokens": 1, "output_tokens": 1}
        if not asked.get("stream"):
            return self.answer(
                "application/json",
                json.dumps(message | {"content": [{"type": "text", "text": "CONDENSED"}]}),
            )
        if isinstance(last, str) and last.startswith("["):
            name, arguments = json.loads(last)
            block, stop = {"type": "tool_use", "id": "t1", "name": name, "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        else:
            heard = last if isinstance(last, str) else last[0]["content"]
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": f"HEARD {heard[:400]} END"}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop},
                "usage": {"output_tokens": 1},
            },
            {"type": "message_stop"},
        ]
        return self.answer(
            "text/event-stream",
            "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events),
        )

    def answer(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


class Chat:
    def __init__(self, terminal, asked):
        self.terminal, self.asked = terminal, asked

    def answer(self, question, text):
        self.terminal.expect_exact(question)
        self.terminal.send(text + "\r")

    def say(self, text):
        self.answer("you>", text)

    def have_it_call(self, tool, **arguments):
        self.say(json.dumps([tool, arguments]))

    def heard(self):
        self.terminal.expect("HEARD (.*?) END")
        return self.terminal.match[1]


@pytest.fixture
def chat(sim):
    api = ThreadingHTTPServer(("127.0.0.1", 0), Messages)
    api.asked = []
    threading.Thread(target=api.serve_forever, daemon=True).start()
    env = environment(
        sim,
        ANTHROPIC_BASE_URL=f"http://127.0.0.1:{api.server_port}",
        ANTHROPIC_API_KEY="not-a-key",
        CLAUDE_MODEL="stand-in",
        TERM="xterm",
        PROMPT_TOOLKIT_NO_CPR="1",
        NO_COLOR="1",
    )
    other = shlex.join([sys.executable, "-W", "ignore", str(ROOT / "tests/other_server.py")])
    command, *rest = program("main", "--exclude-tools", "star_server", "chat", "--server", other)
    terminal = pexpect.spawn(
        command, rest, env=env, encoding="utf-8", timeout=30, dimensions=(50, 500)
    )
    yield Chat(terminal, api.asked)
    terminal.kill(signal.SIGKILL)
    terminal.wait()  # `close` gives a process a tenth of a second, and raises if it takes longer
    terminal.close()
    api.shutdown()
    api.server_close()


def test_reads_run_and_every_write_asks_first(sim, chat):
    chat.have_it_call("list_servers", name="db-01")
    assert DB in chat.heard()
    names = [tool["name"] for tool in chat.asked[0]["tools"]]
    assert (
        chat.asked[0]["model"] == "stand-in" and "s1_where" in names and "star_server" not in names
    )

    chat.have_it_call("execute_command", server_id=WEB, command="hostname")
    chat.answer("[y/N]", "")
    assert "declined" in chat.heard() and not writes(sim)

    chat.have_it_call("execute_command", server_id=WEB, command="sleep 0.5; seq 9000")
    chat.answer("[y/N]", "y")
    chat.terminal.expect_exact("The command is running")
    assert '"success"' in chat.heard()

    chat.have_it_call("get_command", command_id=next(iter(sim.world.commands)), summarize=True)
    chat.answer("to the model? [y/N]", "y")
    assert "CONDENSED" in chat.heard()

    chat.have_it_call("unregister_server", server_id=DB, auto=True)
    chat.answer("[y/N]", "y")
    chat.answer("Type db-01 to confirm", "db-01")
    assert '"success"' in chat.heard() and DB not in sim.world.hosts


def test_other_servers_resources_prompts_and_commands(chat):
    chat.have_it_call("s1_where")
    chat.answer("[y/N]", "y")
    chat.terminal.expect_exact("info: looking around")
    assert chat.heard() == f"{Path.cwd().as_uri()} secrets=[]"

    chat.terminal.expect_exact("you>")
    chat.terminal.send("/incid\t")
    chat.answer("ent_response", " server_id=abc")
    assert 'server_id: "abc"' in chat.heard()
    chat.say(":reset")
    chat.terminal.expect_exact("forgotten")
    chat.say("Which are these? @alpacon://workspaces")
    assert '"demo"' in chat.heard() and len(chat.asked[-1]["messages"]) == 1
    for command, shown in (
        (":tools", "execute_command (asks first)"),
        (":help", "attach a resource"),
    ):
        chat.say(command)
        chat.terminal.expect_exact(shown)
    chat.say(":quit")
    assert "Traceback" not in chat.terminal.read() and chat.terminal.wait() == 0


def test_an_interrupted_write_is_told_to_the_model(sim, chat):
    chat.have_it_call("execute_command", server_id=WEB, command="sleep 600")
    chat.answer("[y/N]", "y")
    eventually(lambda: sim.world.runs)
    chat.terminal.sendintr()
    chat.terminal.expect_exact("Stopped.")
    chat.have_it_call("health_check")
    assert "uptime_seconds" in chat.heard()
    assert "may have taken effect" in json.dumps(chat.asked[-1]["messages"])


def test_what_is_missing_is_named(sim):
    assert "CLAUDE_MODEL" in cli("chat").stderr
    assert "ANTHROPIC_API_KEY" in cli("chat", "--model", "m", env=environment(sim)).stderr
