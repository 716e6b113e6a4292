"""A project with a pipeline, and the commands that work on its saved runs, all in this process."""

import json
import signal
import socket
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from dryrig import replay
from dryrig.cli.main import main
from support import write
from support.mock_pipeline import MockPipeline, crayon

WRONG = crayon("find_talent")


class Team:
    def __init__(self, folder, mock):
        self.folder, self.mock = folder, mock

    def write(self, *fixtures):
        write(self.folder, {"fixtures/all.json": list(fixtures)})

    def run(self, *, wrong=(), **options):
        """The new run's folder. The queries in `wrong` get the wrong class."""
        if wrong is not None:
            self.mock.by_query(**dict.fromkeys(wrong, WRONG))
        return Path(replay(project=self.folder, url=self.mock.url, **options).run_dir)

    def command(self, *args):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
        finally:
            signal.signal(signal.SIGTERM, handler)

    def json(self, *args, status=0):
        done = self.command(*args, "--json")
        assert done.exit_code == status, done.output
        return json.loads(done.stdout)

    def shard(self, shard, *args):
        return Path(
            json.loads(self.command("run", "--url", self.mock.url, "--shard", shard, *args, "--json").stdout)["run_dir"]
        )


@pytest.fixture
def team(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    with MockPipeline() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield Team(project, mock)
        mock.shutdown()


@pytest.fixture
def down_url():
    """A store at a port that is held, and not listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"postgresql://rig:hunter2-is-secret@127.0.0.1:{held.getsockname()[1]}/dryrig"


def outcomes(document):
    return {case["id"]: case["outcome"] for case in document["cases"]}


def kill(run, keep):
    """Leave the folder as it was after `keep` trials, in the middle of writing the next."""
    lines = (run / "trials.jsonl").read_bytes().splitlines(keepends=True)
    (run / "trials.jsonl").write_bytes(b"".join(lines[:keep]) + b'{"result":{"ca')
    (run / "results.json").unlink()
