"""`--resume`, `rescore`, `merge` and the lock notice a change to what was tested, and nothing else."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from dryrig import evaluate, replay
from dryrig.agents.registry import profile_for
from dryrig.cases.parser import cases_from_mappings
from dryrig.config import Config
from dryrig.runner.inputs.setup_hashes import SetupHasher
from support import DATA, dryrig_command, hooks, write
from support.endpoints import endpoint
from support.judges import polite
from support.mock_pipeline import Answer, crayon, fixture
from support.team import outcomes

GUARD = "#!/bin/sh\necho no >&2; exit 2\n"
PLUGIN = {
    "p/.claude-plugin/plugin.json": {"name": "p"},
    "p/hooks/hooks.json": hooks(PreToolUse='"${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh"'),
    "p/hooks/guard.sh": GUARD,
}


@pytest.fixture
def project(team):
    return team


def hook(name, check="blocked", **arguments):
    return {"id": name, "hook": {"event": "PreToolUse", "sandbox": False, **arguments}, "checks": [check]}


def trials_in(document):
    with open(f"{document['run_dir']}/trials.jsonl") as lines:
        return [json.loads(line)["result"]["case"] for line in lines]


def setup_of(folder, case):
    config = Config(folder)
    cases = cases_from_mappings([case], config)
    return SetupHasher(config, cases).setup_of(cases[0])


@pytest.mark.parametrize(
    ("command", "files", "used"),
    [
        ("h/a.sh", {"h/a.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"'}, "h/lib.sh"),
        ("bash -o pipefail h/a.sh", {"h/a.sh": 'source "${0%/*}/../lib/b.sh"', "lib/b.sh": ". $D/c"}, "lib/c"),
        ('sh "{here}/my hooks/a.sh"', {"my hooks/a.sh": '. "$D/my lib.sh"'}, "my hooks/my lib.sh"),
        ("sh h/a.sh", {"h/a.sh": 'for f in "$D"/rules.d/*; do . "$f"; done'}, "h/rules.d/10-rm"),
        ("sh h/a.sh rm", {"h/a.sh": '. "$D/$1.sh"'}, "h/rm.sh"),
        ("sh h/a.sh", {"h/a.sh": 'grep -f "$CLAUDE_PROJECT_DIR/conf/deny.txt"'}, "conf/deny.txt"),
        ("sh h/a.sh", {"h/a.sh": ". ./.env"}, ".env"),
        ("cd h && sh a.sh", {}, "h/a.sh"),
        ("python3 h/a.py", {"h/a.py": "import json, rules"}, "h/rules.py"),
        ("python3 h/a.py", {"h/a.py": "from lib.deep import (\n one,\n two)"}, "lib/deep/two.py"),
        ("python3 -m pkg.a", {"pkg/a.py": "from . import b", "pkg/b.py": "from .c import d"}, "pkg/c.py"),
        ("python3 -c 'import guard'", {}, "guard/__init__.py"),
        ("python3 h/a.py", {"h/a.py": 'open(Path(__file__).parent / "data" / "x.json")'}, "h/data/x.json"),
        ("python3 h/a.py", {"h/a.py": 'sys.path.append(os.path.join(ROOT, "vendor"))\nimport x'}, "vendor/x.py"),
        ("python3 h/a.py", {"h/a.py": "importlib.import_module(name)"}, "h/rules/one.py"),
        ("node h/a.js", {"h/a.js": "const r = require('./rules')"}, "h/rules/index.js"),
        ("npx tsx h/a.ts", {"h/a.ts": 'import { r } from "../src/rules.js"'}, "src/rules.ts"),
        ("ruby h/a.rb", {"h/a.rb": "require_relative 'helper'"}, "h/helper.rb"),
        ("npm run guard", {"package.json": {"scripts": {"guard": "node tools/g.mjs"}}}, "tools/g.mjs"),
        ("sh ../outside/a.sh", {"../outside/a.sh": ". $D/b.sh"}, "../outside/b.sh"),
    ],
)
def test_what_a_command_comes_to_is_watched(project, command, files, used):
    write(project.folder, {**files, used: "one", "elsewhere/other.sh": "one"})
    as_a_server = {"prompt": "p", "script": [], "mcp_servers": {"s": {"command": "sh", "args": ["-c", command]}}}
    for case in (hook("a", command=command), {"id": "a", "agent": as_a_server, "checks": [{"turns": 1}]}):
        before = setup_of(project.folder, case)
        write(project.folder, {"elsewhere/other.sh": f"other than {before}", "notes.md": before})
        assert setup_of(project.folder, case) == before
        write(project.folder, {used: before})
        assert setup_of(project.folder, case) != before


@pytest.mark.parametrize(
    ("script", "unused"),
    [
        ("exit 0", "h/b.sh"),
        ("# like b.sh", "h/b.sh"),
        ('echo ran >> "$(dirname "$0")/../runs.txt"', "runs.txt"),
        ('LOG="$D/runs.txt"\necho ran | tee -a "$LOG"', "h/runs.txt"),
        ('log = HERE / "runs.txt"\nwith open(log, "a") as out: pass', "h/runs.txt"),
        ('case $path in */src/*|"src"|.env) exit 2;; esac', "src/app.py"),
        ('case $path in */src/*|"src"|.env) exit 2;; esac', ".env"),
        ('echo "run the tests first"', "tests/test_it.py"),
    ],
)
def test_what_a_script_only_writes_or_speaks_of_is_not(project, script, unused):
    write(project.folder, {"h/a.sh": script, unused: "one"})
    before = setup_of(project.folder, hook("a", command="sh h/a.sh"))
    write(project.folder, {unused: "two"})
    assert setup_of(project.folder, hook("a", command="sh h/a.sh")) == before


@pytest.mark.parametrize("text", ["${" * 60_000, "import " + "a." * 60_000, '> "' + "$(a)" * 200], ids=range(3))
def test_a_script_that_is_hard_to_search_is_still_watched(project, text):
    write(project.folder, {"a.sh": f". ./b.sh\n{text}", "b.sh": "one"})
    before = setup_of(project.folder, hook("a", command="sh a.sh"))
    write(project.folder, {"b.sh": "two"})
    assert setup_of(project.folder, hook("a", command="sh a.sh")) != before


def test_only_the_cases_of_a_changed_file_lose_their_passes(project):
    outward = {"p/hooks/guard.sh": '#!/bin/sh\n. "$CLAUDE_PLUGIN_ROOT/../shared.sh"', "shared.sh": GUARD}
    cases = [hook("plugin", plugin="p"), hook("script", command="./own.sh"), hook("cwd", command="sh $X", cwd="work")]
    cases[2]["hook"]["env"] = {"X": "x"}
    write(project.folder, {**PLUGIN, **outward, "own.sh": GUARD, "work/x": GUARD, "a.dryrig.json": cases})
    first = project.json("run", "--output", "p/out", "--concurrency", 1)
    assert trials_in(project.json("run", "--resume", "latest")) == ["plugin", "script", "cwd"]

    shard = project.json("run", "--shard", "1/2")["run_dir"]
    write(project.folder, {"shared.sh": "exit 0", "work/x": "exit 0"})
    rescored = project.json("rescore", first["run_dir"], status=3)
    assert outcomes(rescored) == {"plugin": "skipped", "script": "pass", "cwd": "skipped"}
    resumed = project.json("run", "--resume", first["run_dir"], "--concurrency", 1, "--output", "out", status=1)
    assert outcomes(resumed) == {"plugin": "fail", "script": "pass", "cwd": "fail"}
    assert trials_in(resumed)[3:] == ["plugin", "cwd"]
    (report,) = project.folder.glob("out/*.json")
    assert len(json.loads(report.read_text())["trials"]) == 3
    refused = project.command("merge", shard, project.json("run", "--shard", "2/2", status=1)["run_dir"])
    assert (refused.exit_code, "the plugin's files or a script changed" in refused.stderr) == (2, True)


def test_our_own_output_and_other_cases_inside_a_plugin_change_nothing(project):
    write(project.folder, {name.removeprefix("p/"): content for name, content in PLUGIN.items()})
    write(project.folder, {f"tests/{name}.json": hook(name, plugin="..") for name in "ab"})
    with open("printed.json", "w") as printed:
        subprocess.run(dryrig_command("run", "tests", "--json", "--output", "."), stdout=printed, check=True)
    write(project.folder, {"tests/b.json": hook("b", {"blocked": {"reason": "no"}}, plugin="..")})
    project.json("rescore", "latest")
    assert sorted(trials_in(project.json("run", "--resume", "latest"))) == ["a", "b", "b"]


CONFIG = """\
[pipeline]
url = "{url}?tenant=${{TENANT}}"
headers = {{ X-Variant = "a", Authorization = "Bearer ${{TOKEN}}" }}
body = {{ query = "{{query}}", mode = "${{MODE}}" }}
tone = {{ files = ["banned.txt"] }}
"""


@pytest.fixture
def configured(project, monkeypatch):
    for name, value in {"TENANT": "tenant-one", "TOKEN": "token-one-1234", "MODE": "mode-one"}.items():
        monkeypatch.setenv(name, value)
    files = {
        "dryrig.toml": CONFIG.format(url=project.mock.url),
        "banned.txt": "never said",
        "card.json": {"type": "object", "required": ["name"]},
    }
    write(project.folder, files)

    def change(where, old, new):
        if where in os.environ:
            monkeypatch.setenv(where, new)
        else:
            (project.folder / where).write_text((project.folder / where).read_text().replace(old, new, 1))

    project.change = change
    return project


ADDRESSES = [
    ("dryrig.toml", "/dispatch", "/other"),
    ("dryrig.toml", "127.0.0.1", "localhost"),
    ("dryrig.toml", "?tenant", "?v=2&tenant"),
    ("dryrig.toml", '"a"', '"b"'),
    ("dryrig.toml", "X-Variant", "X-Other"),
    ("TENANT", "", "tenant-two"),
    ("MODE", "", "mode-two"),
]


@pytest.mark.parametrize(
    "change",
    [
        *ADDRESSES,
        ("TOKEN", "", "token-two-1234"),
        ("banned.txt", "said", "told"),
        ("card.json", "name", "why"),
    ],
)
def test_a_fixture_is_sent_again_after_any_change(configured, change):
    configured.write(
        fixture("a", asserts={"tone.banned_phrases.must_be_absent": True, "events.tpl.schema": "../card.json"})
    )
    run = configured.json("run")["run_dir"]
    configured.json("run", "--resume", run)
    assert len(configured.mock.calls) == 1
    configured.change(*change)
    configured.json("rescore", run, status=3 if change in ADDRESSES else 0)
    configured.json("run", "--resume", run)
    assert len(configured.mock.calls) == 2
    saved = b"".join(file.read_bytes() for file in configured.folder.glob(".dryrig/**/*.json*"))
    assert b"token-" not in saved
    assert b"tenant-" not in saved


def test_a_new_key_after_a_401_keeps_what_was_paid_for(configured):
    configured.write(*map(fixture, "abc"))
    configured.mock.answers(crayon(), Answer(status=401))
    configured.json("run", "--concurrency", 1, status=3)
    configured.mock.by_query()
    configured.change("TOKEN", "", "token-two-1234")
    configured.json("run", "--resume", "latest", "--concurrency", 1)
    assert configured.mock.queries == ["a", "b", "b", "c"]


def test_a_turn_does_not_keep_its_pass_without_the_turn_before_it(project):
    project.write(fixture("t1", thread="t"), fixture("t2", thread="t"))
    run = project.run()
    project.write(fixture("t2", thread="t"))
    project.json("run", "--resume", run)
    assert project.mock.queries == ["t1", "t2", "t2"]


def test_a_merge_takes_no_pass_from_another_address(project):
    project.write(fixture("a"), fixture("b"))
    good, shard = project.run(), project.shard("1/2")
    project.mock.answer = lambda call: Answer(status=500)
    broken = project.json("run", "--url", f"{project.mock.url}/v2", status=3)["run_dir"]
    assert outcomes(project.json("merge", good, broken, status=3)) == {"a": "error", "b": "error"}
    other = project.json("run", "--url", f"{project.mock.url}/v2", "--shard", "2/2", status=3)["run_dir"]
    assert "different pipelines" in project.command("merge", shard, other).stderr


def test_a_locked_fixture_knows_its_addresses_and_needs_no_variable(configured, monkeypatch):
    configured.write(fixture("a", checks=[{"rubric": "It is polite."}]))
    with endpoint(polite) as judge:
        assert evaluate(judge_model="j", judge_url=judge.url, update=True).outcome == "pass"
    text = (configured.folder / "dryrig.toml").read_text()
    assert evaluate(check=True, judge_url=f"{judge.url}/v1/").outcome == "pass"
    assert evaluate(check=True, judge_url=f"{judge.url}/other").outcome == "fail"
    assert evaluate(check=True, url=configured.mock.url).outcome == "fail"
    for change in ADDRESSES:
        before = dict(os.environ)
        configured.change(*change)
        assert "the lock is stale" in evaluate(check=True).cases[0].checks[0].observed, change
        write(configured.folder, {"dryrig.toml": text})
        os.environ.update(before)
    configured.change("TOKEN", "", "the-token-of-the-ci-job")
    assert evaluate(check=True).outcome == "pass"
    for name in ("TENANT", "TOKEN", "MODE"):
        monkeypatch.delenv(name)
    assert evaluate(check=True).outcome == "pass"
    configured.change(*ADDRESSES[0])
    assert evaluate(check=True).outcome == "fail"


def another_version(folder, monkeypatch):
    real = profile_for("claude").find_program()
    write(folder, {"cli": f'#!/bin/sh\ntest "$1" = --version && echo 9.9.9 || exec {real} "$@"'})
    monkeypatch.setenv("DRYRIG_CLAUDE", str(folder / "cli"))


@pytest.mark.needs("git")
def test_a_lock_holds_in_a_fresh_clone_and_no_longer_than_what_it_ran(project, tmp_path, monkeypatch):
    settings = hooks(SessionStart="{here}/../hooks/start.sh", Stop=f"{sys.executable} {{here}}/../hooks/stop.py")
    agent = {"prompt": "go", "live": True, "plugin": "../app", "settings": settings, "sandbox": False}
    files = {
        "tests/a.dryrig.json": {"id": "a", "agent": agent, "checks": [{"output_contains": "Done"}]},
        "hooks/start.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"',
        "hooks/stop.py": "import rules",
        ".gitignore": "dist/\n*.local.md\n*.log\n",
        "dryrig.toml": "",
    }
    watched = ["hooks/lib.sh", "hooks/rules.py", "app/CLAUDE.md", "app/dist/built.js"]
    write(project.folder, {**files, **dict.fromkeys([*watched, "app/CLAUDE.local.md"], "")})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    with endpoint(lambda seen: "Done.") as model:
        run = evaluate(model="m", base_url=model.url, key="", update=True, output="app/out")
        project.json("eval", "--resume", run.run_dir)
        assert len(model.seen) == 1
        moved = project.json("eval", "--resume", run.run_dir, "--base-url", f"{model.url}/b", "--max-cost", 0, status=3)
        assert outcomes(moved) == {"a": "skipped"}
    shutil.rmtree("app/out")
    assert str(tmp_path) not in (project.folder / "dryrig.lock.json").read_text()
    for command in (["add", "."], ["commit", "-qm", "all"], ["clone", "-q", ".", tmp_path / "else/where"]):
        subprocess.run([*git, *command], check=True)

    def verdict(**options):
        return evaluate(check=True, **options).cases[0].checks[0].observed

    write(project.folder, {"app/CLAUDE.local.md": "mine", "app/debug.log": "ran"})
    assert evaluate(check=True, base_url=model.url).outcome == "pass"
    assert "the endpoint of the model changed" in verdict(base_url=f"{model.url}/b")
    for name in watched:
        write(project.folder, {name: "# edited"})
        assert f"{name} changed" in verdict()
    monkeypatch.chdir(tmp_path / "else/where")
    another_version(tmp_path, monkeypatch)
    assert "to 9.9.9" in verdict()
    monkeypatch.setenv("DRYRIG_CLAUDE", "/no/such/program")
    assert evaluate(check=True).outcome == "pass"
    os.remove("hooks/lib.sh")
    assert "hooks/lib.sh was removed" in verdict()


def test_another_version_of_the_cli_runs_a_scripted_case_again(project, tmp_path, monkeypatch):
    agent = {"id": "a", "agent": {"prompt": "go", "script": ["hi"], "sandbox": False}, "checks": [{"turns": 1}]}
    write(project.folder, {"a.dryrig.json": [agent, hook("h", "allowed", command="true")]})
    run = replay().run_dir
    another_version(tmp_path, monkeypatch)
    assert sorted(trials_in(project.json("run", "--resume", run))) == ["a", "a", "h"]


def test_a_released_run_that_hashed_no_file_is_judged_by_times_and_addresses(project):
    shutil.copytree(DATA / "formats/1", project.folder, dirs_exist_ok=True)
    write(project.folder, {"my-plugin/hooks/hooks.json": hooks(PreToolUse="true")})
    started = os.stat("run/run.json").st_mtime
    os.utime("my-plugin/hooks/hooks.json", (started + 60, started + 60))
    chosen = ["--filter", "id=hook", "--filter", "id=pipeline", "--no-sandbox"]
    document = project.json("run", "--resume", "run", "--url", f"{project.mock.url}/v2", *chosen, status=1)
    assert (outcomes(document)["hook"], len(project.mock.calls)) == ("fail", 1)
