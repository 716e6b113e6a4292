"""The snapshot's edges, and a model's state passing between workers, without a cluster."""

import os

import pytest

from dryrig import InvalidInput, LiveModel
from dryrig.config import find_config
from dryrig.runner.dask import snapshot
from dryrig.runner.dask.shared_models import ModelLedger, SharedModel, arguments_of
from support import write


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"dryrig.toml": "", "a.txt": "a"}))
    return tmp_path / "project"


def test_a_copy_keeps_modes_and_inner_links_and_nothing_private(project, tmp_path):
    write(tmp_path, {"private": "secret"})
    write(project, {"run.sh": "#!/bin/sh", "venv/pyvenv.cfg": "", ".dryrig/x": "", "sub/.env.local": "", "sub/b": ""})
    (project / "sub/in").symlink_to(project / "a.txt")
    (project / "out").symlink_to(tmp_path / "private")
    os.mkfifo(project / "pipe")
    packer = snapshot.Packer(find_config())

    copy = snapshot.unpack(packer.packed(), tmp_path / "copy")

    names = sorted(str(path.relative_to(copy)) for path in copy.rglob("*"))
    assert names == ["a.txt", "dryrig.toml", "run.sh", "sub", "sub/b", "sub/in"]
    assert os.access(copy / "run.sh", os.X_OK) and not os.access(copy / "a.txt", os.X_OK)
    assert (copy / "sub/in").resolve() == copy / "a.txt"
    assert packer.notes[0].endswith("without them: out, sub/.env.local")


def test_what_cannot_be_sent_is_refused(project, monkeypatch):
    write(project, {"venv/pyvenv.cfg": "", "venv/bin/python": ""})
    with pytest.raises(InvalidInput, match="sends no virtualenv"):
        snapshot.Packer(find_config()).add({"command": "venv/bin/python hook.py"}, project)
    with (project / "large").open("wb") as large:
        large.truncate(snapshot.MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match=r"at most 256 MiB .* large is past that"):
        snapshot.Packer(find_config())
    monkeypatch.setenv("HOME", str(project))
    with pytest.raises(InvalidInput, match="whole home folder"):
        snapshot.Packer(find_config())


def test_a_worker_has_the_price_of_every_model():
    model = LiveModel("m", price={"input": 1, "output": 2}, prices={"small": {"input": 3, "output": 4}})
    shared = SharedModel("a", print, **arguments_of(model))
    assert (shared.price.output, shared.prices["small"].output) == (2, 4)


def test_trials_share_a_cost_limit_a_pause_and_a_stop():
    model, ledger = LiveModel("m", max_cost=5), ModelLedger()
    one, other = (SharedModel(ticket, ledger.apply, **arguments_of(model)) for ticket in "ab")
    for ticket in "ab":
        ledger.open(ticket, model)

    one.charge(3)
    other.charge(2)
    ledger.apply(one.report())
    one.pause(600)
    one.stopped = "401"
    assert not other.is_over_budget and not other.pause_left and not other.stopped
    for _ in range(2):
        other.update(ledger.states()["m"])

    assert (model.spent, other.spent, other.is_over_budget, other.stopped) == (5, 5, True, "401")
    assert other.pause_left > 0
