import os
import sys
from pathlib import Path

import pytest

from dryrig import SetupError, run_agent, run_hook
from dryrig.core.errors import InvalidInput
from dryrig.sandbox.policy import needs_sandbox
from dryrig.sandbox.probe import probe_sandbox
from support.sandbox import program, shell

OWN, OTHER = Path("/own"), Path("/other")


@pytest.mark.parametrize(
    ("sandbox", "arguments", "expected"),
    [
        ("auto", {}, False),
        ("auto", {"sources": [OWN], "trusted": [OWN]}, False),
        ("auto", {"sources": [OWN]}, True),
        ("auto", {"sources": [OWN, OTHER], "trusted": [OWN]}, True),
        ("auto", {"sources": [OWN / "vendored"], "trusted": [OWN]}, True),
        ("auto", {"sources": [OWN], "trusted": [OWN], "foreign": True}, True),
        ("auto", {"egress": "deny"}, True),
        ("auto", {"egress": "record"}, True),
        ("auto", {"egress": ()}, True),
        ("strict", {"sources": [OWN], "trusted": [OWN]}, True),
        (False, {"sources": [OTHER], "foreign": True}, False),
    ],
)
def test_what_is_sandboxed(sandbox, arguments, expected):
    assert needs_sandbox(sandbox, **arguments) is expected


@pytest.mark.parametrize("sandbox", [True, None, 0, "off", ""])
def test_no_other_value_turns_the_sandbox_off(sandbox):
    with pytest.raises(InvalidInput, match="sandbox must be"):
        needs_sandbox(sandbox)


@pytest.mark.sandbox
@pytest.mark.parametrize("egress", ["deny", "record", [], ["api.test:443"]])
def test_asking_for_egress_confines_a_trusted_hook(egress):
    assert run_hook("true", "Stop", trusted=True, egress=egress).confined


@pytest.mark.parametrize("egress", ["deny", [], ["api.test:443"]])
def test_a_limit_on_egress_is_rejected_without_the_sandbox(egress):
    for run in (lambda **options: run_hook("true", "Stop", **options), lambda **options: run_agent("hi", **options)):
        with pytest.raises(InvalidInput, match="only be limited in the sandbox") as caught:
            run(sandbox=False, egress=egress)
        assert caught.value.path == ("egress",)


def test_without_bubblewrap_the_code_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    script = f"echo > {tmp_path}/ran"
    with pytest.raises(SetupError, match=r"apt-get install bubblewrap.*sandbox=False"):
        shell(script)
    assert not (tmp_path / "ran").exists()
    shell(script, sandboxed=False)
    assert (tmp_path / "ran").exists()


def test_a_bubblewrap_that_fails_is_quoted_with_the_remedies(tmp_path, monkeypatch, temp):
    program(tmp_path / "bin/bwrap", "echo 'bwrap: loopback: Failed RTM_NEWADDR' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for attempt in (probe_sandbox, lambda: shell(f"echo > {tmp_path}/ran")):
        with pytest.raises(
            SetupError, match=r"(?s)RTM_NEWADDR.*Ubuntu 24.04.*apparmor_restrict.*Docker.*sandbox=False"
        ) as raised:
            attempt()
        for option in ("seccomp", "apparmor", "systempaths"):
            assert f"--security-opt {option}=unconfined" in str(raised.value)
    assert not (tmp_path / "ran").exists()
    assert not list(temp.iterdir())


def test_the_sandbox_is_unavailable_on_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SetupError, match=r"needs Linux.*sandbox=False"):
        shell("true")
    assert shell("echo fine", sandboxed=False).stdout == "fine\n"


@pytest.mark.sandbox
def test_the_probe_tries_confinement_and_recording():
    found = {ability.name: ability.works for ability in probe_sandbox()}
    assert found.keys() == {"sandbox", "egress", "overlay"}
    assert found["sandbox"]
    assert found["egress"]
