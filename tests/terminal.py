"""The program at a terminal, and with its output redirected."""

import subprocess

import pexpect

from tests.support import program


def terminal(*arguments, env=None):
    command, *rest = program("main", *arguments)
    return pexpect.spawn(command, rest, env=env, encoding="utf-8", timeout=60)


def rest_of(process):
    """What it still prints, and its exit code."""
    return process.read(), process.wait()


def redirected(*arguments, env, stdin=b""):
    """stdout stays bytes, since text mode would hide a changed line ending."""
    command = program("main", *arguments)
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=90)
    done.stderr = done.stderr.decode()
    assert "Traceback" not in done.stderr
    return done
