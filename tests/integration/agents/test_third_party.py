"""An adapter from another package, found through a real entry point. It is the one in the docs."""

import json
import re
import subprocess
import sys

import pytest

from dryrig import InvalidInput, RunError, SetupError, checks, run_agent
from dryrig.agents import registry
from support import REPOSITORY, dryrig, write

PAGE = (REPOSITORY / "docs/contributing/adding-a-cli.md").read_text()
ADAPTER = re.search(r"```python adapter\n(.*?)```", PAGE, re.S)[1]
PROGRAM = f"""#!{sys.executable}
import json, os, sys, urllib.request
body = json.dumps({{"model": "m", "input": sys.argv[1]}}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/responses", body))
print(reply["output"][0]["content"][0]["text"])
"""
POINTS = """\
[dryrig.adapters]
tiny = tiny_adapter:TINY
crashes = no_such_module:ADAPTER
old-class = json:JSONDecoder
old-imports = old_adapter:ADAPTER
driverless = driverless_adapter:PROFILE
versioned = versioned_adapter:PROFILES
misnamed = tiny_adapter:TINY
codex = no_such_module:ADAPTER
"""
VERSIONED = """\
from dataclasses import replace
from dryrig.adapters import Limits
from tiny_adapter import TINY
OLD = replace(TINY, name="versioned", min_version="1.2")
NEW = replace(OLD, min_version="1.10.0", tested_version="1.11", limits=Limits())
PROFILES = (NEW, OLD)
"""
DRIVERLESS = """\
from dataclasses import replace
from tiny_adapter import TINY
PROFILE = replace(TINY, name="driverless", driver=dict)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    files = {
        "tiny_adapter.py": ADAPTER,
        "old_adapter.py": "from dryrig.adapters import Stage",
        "versioned_adapter.py": VERSIONED,
        "driverless_adapter.py": DRIVERLESS,
        "tiny": PROGRAM,
        "tiny_adapter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny-adapter\nVersion: 1.0\n",
        "tiny_adapter-1.0.dist-info/entry_points.txt": POINTS,
    }
    monkeypatch.syspath_prepend(write(tmp_path, files))
    for name in ("TINY", "VERSIONED", "DRIVERLESS"):
        monkeypatch.setenv(f"DRYRIG_{name}", str(tmp_path / "tiny"))
    yield tmp_path
    registry.profiles_of.cache_clear()


@pytest.mark.sandbox
def test_an_adapter_runs_and_its_limits_apply(site):
    run = run_agent("ping", cli="tiny", script=["pong"])
    run.expect(checks.output_equals("pong"), checks.request_contains("ping"))
    unseen = checks.tool_not_used("Bash").evaluate(run)
    assert unseen.outcome == "inconclusive"
    assert "the adapter of tiny does not report them" in unseen.observed
    assert run.limits == registry.profile_for("tiny").limits.for_trace()
    with pytest.raises(InvalidInput, match="settings cannot be used with tiny: Tiny has no settings"):
        run_agent("ping", cli="tiny", settings={"a": 1})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crashes", "could not be loaded: ModuleNotFoundError"),
        ("old-class", "is not a dryrig.adapters.Profile .* written for dryrig 0.1 must be upgraded"),
        ("old-imports", "cannot import name 'Stage'.* written for dryrig 0.1 must be upgraded"),
        ("misnamed", "calls itself 'tiny'"),
    ],
)
def test_a_broken_adapter_is_named_with_its_package(site, name, cause):
    with pytest.raises(SetupError, match=f"the adapter '{name}' .*of the package tiny-adapter.* {cause}"):
        run_agent("ping", cli=name)


def test_a_driver_must_be_a_driver(site):
    with pytest.raises(SetupError, match=r"the driver of driverless must be a subclass of dryrig.adapters.Driver"):
        run_agent("ping", cli="driverless", sandbox=False)


def test_the_session_reports_what_goes_wrong_for_any_cli(site):
    with pytest.raises(
        RunError, match=r"Tiny ended with status 1 before it had answered every prompt: Traceback"
    ) as error:
        run_agent("ping", cli="tiny", script=[{"error": 503}], sandbox=False)
    assert [request.text for request in error.value.trace.model_requests] == ["ping"]
    run = run_agent("ping", cli="tiny", script=["pong", "extra"], files={"a.txt": "a"}, sandbox=False)
    assert run.script_faults == ('the agent left 1 turn of its script unused, from turn 2: text "extra"',)
    assert run.file("a.txt") == "a"


def test_a_cli_without_hooks_or_plugins_says_so(site):
    with pytest.raises(SetupError, match="Tiny has no hooks"):
        registry.profile_for("tiny").load_hooks()
    with pytest.raises(SetupError, match="Tiny has no plugins"):
        registry.profile_for("tiny").load_layout()


@pytest.mark.parametrize(
    ("version", "tested"), [(None, "1.11"), ("1.2", "1.0"), ("1.9.9", "1.0"), ("1.10", "1.11"), ("2.0.0-beta", "1.11")]
)
def test_a_version_selects_its_profile(site, version, tested):
    assert registry.profile_for("versioned", version).tested_version == tested


@pytest.mark.parametrize(
    ("version", "cause"), [("1.1", "Tiny 1.1 is not supported; use 1.2 or newer"), ("new", "'new' is not a version")]
)
def test_a_version_without_a_profile_is_rejected(site, version, cause):
    with pytest.raises(InvalidInput, match=cause):
        registry.profile_for("versioned", version)


def test_a_run_uses_the_newest_profile(site):
    run = run_agent("ping", cli="versioned", script=["pong"], settings={"a": 1}, sandbox=False)
    assert (run.session.version, run.limits) == ("1.11", {})


def test_an_adapter_cannot_replace_a_built_in_cli(site):
    assert registry.profile_for("codex").title == "Codex"


def test_built_in_clis_need_no_scan_of_packages():
    code = (
        "import importlib.metadata as m; m.entry_points = None\n"
        "from dryrig.agents.registry import CLIS, profile_for; [profile_for(cli) for cli in CLIS]"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_doctor_tries_every_adapter(site):
    # A package of this name that holds no program stands for an extra that is not installed.
    write(site, {"codex_cli_bin/__init__.py": ""})
    env = {"PYTHONPATH": str(site), "DRYRIG_CLAUDE": "/no/claude", "PATH": str(site / "empty")}
    rows = {row["name"]: row for row in json.loads(dryrig("doctor", "--json", cwd=site, env=env).stdout)["checks"]}
    statuses = [rows[name]["status"] for name in ("tiny", "codex", "claude", "crashes")]
    assert statuses == ["ok", "note", "missing", "missing"]
    assert "`codex` extra" in rows["codex"]["detail"]
