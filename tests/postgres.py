"""PostgreSQL on loopback, for the journal's tests and the fault runs."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support import free_port


def find_programs():
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].resolve().parent if found else None


class Postgres:
    """A server of its own, which can be stopped and started again."""

    def __init__(self):
        self._folder, self._port = Path(tempfile.mkdtemp(prefix="postgres-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.url = f"postgresql://gateway@127.0.0.1:{self._port}/postgres"

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", self._folder, *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(command, user=self._user, cwd="/", check=True, **quiet)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories=''"
        self._run("pg_ctl", "-o", options, "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "-w", "stop")

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "gateway", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *failure):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)


def new_database(server_url):
    name = f"journal_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


def require_programs():
    if not find_programs():
        pytest.skip("PostgreSQL is not installed")


@pytest.fixture(scope="session")
def postgres_server():
    require_programs()
    with Postgres() as server:
        yield server.url


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    return new_database(postgres_server)
