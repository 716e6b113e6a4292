"""A real PostgreSQL. Import both fixtures into a test module; `postgres_url` is a new, empty database."""

import contextlib
import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import wait_until

PASSWORD = "s3cret/pass@word"

_numbers = itertools.count()


def _programs():
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), key=lambda path: float(Path(path).parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        pytest.skip("needs PostgreSQL; enable with: sudo scripts/system-packages")
    return Path(initdb).resolve().parent


class Server:
    def __init__(self, port):
        self.port = port

    def connect(self):
        import psycopg

        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="rig", password=PASSWORD, dbname="postgres", autocommit=True
        )

    def answers(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def new_database(self):
        name = f"test_{next(_numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://rig:s3cret%2Fpass%40word@127.0.0.1:{self.port}/{name}"


@pytest.fixture(scope="session")
def postgres_server():
    programs = _programs()
    # Not under pytest's folder, which the user that PostgreSQL needs in place of root cannot enter.
    with tempfile.TemporaryDirectory(prefix="dryrig-postgres-") as name:
        folder, options = Path(name), {"cwd": name, "env": {"PATH": os.defpath}}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = ["-D", "data", "-U", "rig", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", *create], check=True, capture_output=True, timeout=300, **options)
        # The port stays ours until the server has it too, so that nothing else can take it in between.
        with socket.socket() as held, (folder / "log").open("w") as log:
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            server = Server(held.getsockname()[1])
            serve = [
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-p",
                str(server.port),
                "-k",
                "",
                "-F",
                "-c",
                "shared_buffers=16MB",
            ]
            process = subprocess.Popen([programs / "postgres", *serve], stdout=log, stderr=log, **options)
            try:
                wait_until(lambda: process.poll() is not None or server.answers(), 120)
                assert process.poll() is None, (folder / "log").read_text()
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)
                process.wait(120)


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.new_database()
