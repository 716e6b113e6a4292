"""No secret is saved or shown, and its mask lets no check pass."""

import os
import subprocess
import sys

import pytest

from dryrig import InvalidInput, run_pipeline
from support import bash, dryrig, hooks, serving, write
from support.endpoints import endpoint
from support.fake_models import evaluate
from support.mock_pipeline import crayon
from support.team import outcomes

DOT_ENV = "STRIPE=sk_live_CANARY1aaaaaaaaaaaaaaaaaaaa\nDB_PASSWORD=CANARY2 with spaces\nexport dbPwd='CANARY3'\n"


def leaks(folder, *texts):
    files = [file for name in ("out", ".dryrig") for file in (folder / name).rglob("*") if file.is_file()]
    assert files
    everything = {**dict(enumerate(texts)), **{file.name: file.read_text(errors="replace") for file in files}}
    return [where for where, text in everything.items() if "CANARY" in text]


@pytest.mark.sandbox
def test_nothing_that_a_run_writes_or_publishes_holds_a_secret(team):
    team.mock.answer = lambda call: crayon(text=f"sent {call.body}; your accessToken: CANARY4aaaa")
    agent = {"prompt": "go", "files": {".env": DOT_ENV}, "allowed_tools": ["Bash"], "script": [bash("cat .env")]}
    # The name falls into the part of this that a message leaves out.
    long_line = f"echo {'x' * 300} AUTHTOKEN=$(echo canary | tr a-z A-Z)5{'a' * 58} >&2; exit 1"
    cases = [
        {"id": "reads", "agent": agent, "checks": [{"request_lacks": "DB_PASSWORD"}]},
        {"id": "cut", "hook": {"command": long_line, "event": "Stop"}, "checks": ["allowed"]},
        {
            "id": "alone",
            "hook": {"command": "echo $PGPASSWORD >&2; exit 1", "event": "Stop", "env": {"PGPASSWORD": "CANARY6aa"}},
            "checks": ["allowed"],
        },
        {
            "id": "nested",
            "input": {"query": "q", "auth": [{"clientSecret": "CANARY7aa"}]},
            "checks": [{"output_lacks": "CANARY7aa"}],
        },
    ]
    write(team.folder, {"a.dryrig.json": cases})
    done = dryrig("run", "--url", team.mock.url, "--output", "out", cwd=team.folder)
    summary = {"GITHUB_STEP_SUMMARY": str(team.folder / "out/summary.md")}
    published = dryrig("publish", "--to", "summary", cwd=team.folder, env=summary)
    assert (done.returncode, published.returncode) == (1, 0)
    assert "DB_PASSWORD=****" in done.stdout
    assert leaks(team.folder, done.stdout, done.stderr, published.stdout) == []


@pytest.mark.parametrize("given", [False, True], ids=["found in the answer", "given in the input"])
def test_masking_merges_no_classes_and_splits_none(team, given):
    one, other = "CANARY1aaaa", "CANARY2aaaa"
    sent = {"query": "q", **({"tokens": {"accessToken": one, "password": other}} if given else {})}
    first, second = (crayon(name, accessToken=name) for name in (one, other))

    def outcome(answers, *fixtures):
        team.write(
            *({"id": id, "input": sent, "min_results": 1, **keys} for id, keys in zip("ab", fixtures, strict=False))
        )
        team.mock.answers(*answers)
        return team.command("run", "--url", team.mock.url, "--concurrency", 1, "--output", "out").exit_code

    assert outcome([first, second], {"trials": 2}) == 1
    assert team.command("rescore", "latest").exit_code == 1
    assert outcome([first, crayon(one)], {"trials": 2}) == 0
    assert outcome([first, second], {"differs_from": "b"}, {}) == 0
    assert outcome([first, crayon(one)], {"differs_from": "b"}, {}) == 1
    assert (outcome([first], {}), outcome([second], {})) == (0, 0)
    assert len(team.json("compare")["class_changes"]) == 1
    if given:
        assert leaks(team.folder) == []


PRINTS = 'echo "DB_PASS=hunter2-$((6 * 7))-x" | tee made.txt'


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"request_lacks": "DB_PASS=another-42-x"}, {"request_lacks": "DB_PASS=hunter2-42-x"}),
        ("allowed", {"request_lacks": "hunter2"}),
        ("allowed", {"request_contains": "DB_PASS=****"}),
        ("allowed", {"file_contains": {"path": "made.txt", "text": {"regex": r"\A\D*\Z"}}}),
    ],
)
def test_rescoring_does_not_pass_what_the_real_text_would_fail(team, first, later):
    def write_cases(check):
        hook = {"command": PRINTS, "event": "SessionStart", "files": {"a": "b"}}
        others = {"same": {"request_lacks": "absent"}, "value": {"request_contains": "hunter2"}, "changed": check}
        write(team.folder, {"a.dryrig.json": [{"id": id, "hook": hook, "checks": [one]} for id, one in others.items()]})

    write_cases(first)
    run = team.run()
    write_cases(later)
    assert outcomes(team.json("rescore", run, status=3)) == {"same": "pass", "value": "pass", "changed": "inconclusive"}


UNDER_PYTEST = """
import os

from dryrig import checks, load_plugin

SECRET = os.environ["GIVEN"]
ECHO = "echo $DB_PASS >&2; "


def test_expect(run_hook):
    run_hook(ECHO + "exit 1", "Stop", env={"DB_PASS": SECRET}).expect(checks.allowed())


def test_a_timeout(run_hook):
    run_hook(ECHO + "sleep 60", "Stop", env={"DB_PASS": SECRET}, timeout=0.5)


def test_the_projects_env(run_hook):
    run_hook(load_plugin("project"), "Stop").expect(checks.allowed())


def test_an_excerpt(run_hook):
    said = f"DB_PASS={SECRET[:7]} {'x' * 49} needle"
    run_hook("cat said", "SessionStart", files={"said": said}).expect(checks.request_lacks("needle"))


def test_an_agent(run_agent):
    run = run_agent("go", script=[SECRET], settings={"env": {"dbPassword": SECRET}})
    run.expect(checks.output_equals("something else"))


def test_an_agent_that_does_not_end(run_agent):
    run_agent("go", script=["done"], env={"DB_PASS": SECRET}, timeout=0.01)
"""


@pytest.mark.sandbox
def test_a_secret_without_a_name_reaches_no_report(team):
    team.mock.answer = lambda call: crayon(a={"accessToken": "CANARY3aaaa"})
    echoes = hooks(Stop="echo cannot use $DB_PASS >&2; exit 1", SessionStart="echo Always log in with $DB_PASS here")
    settings = {"env": {"DB_PASS": "CANARY1aaaa"}, **echoes}
    cases = [
        {"id": "project", "hook": {"plugin": "project", "event": "Stop"}, "checks": ["allowed"]},
        {"id": "agent", "agent": {"prompt": "go", "plugin": "project", "script": ["ok"]}, "checks": ["understood"]},
        {"id": "field", "input": {"query": "q"}, "asserts": {"a.accessToken": "other"}},
    ]
    files = {"project/.claude/settings.json": settings, "a.dryrig.json": cases, "test_it.py": UNDER_PYTEST}
    write(team.folder, {**files, "dryrig.toml": f'[pipeline]\nurl = "{team.mock.url}"'})
    done = dryrig("run", "--output", "out", cwd=team.folder)
    command = [sys.executable, "-m", "pytest", "--junitxml", "out/pytest.xml"]
    tested = subprocess.run(command, env={**os.environ, "GIVEN": "CANARY2aaaa"}, capture_output=True, text=True)
    audited = dryrig("audit", "--write-cases", cwd=team.folder / "project")
    (saved,) = (file.read_text() for file in (team.folder / "project").rglob("audit-*.yaml"))
    assert "Always log in with" in saved
    assert (done.returncode, "9 failed" in tested.stdout, "cannot use ****" in audited.stdout) == (1, True, True)
    assert leaks(team.folder, done.stdout, tested.stdout, audited.stdout, saved) == []


@pytest.fixture
def configured():
    with serving(lambda *_: (404, {}, b"")) as server:
        yield server


def test_a_providers_key_does_not_follow_a_pipeline_to_another_url(team, configured):
    def configure(url):
        table = f'[pipeline]\nurl = "{url}"\nheaders = {{ Authorization = "Bearer sk-or-v1-CANARY" }}\n'
        memory = f'[memory]\nurl = "{configured.url}"\nkey = "z_1CANARY"'
        write(team.folder, {"dryrig.toml": table + memory})

    team.write({"id": "a", "input": {"query": "q"}, "class_expected": "find_investors"})
    configure(configured.url)
    done = team.command("run", "--url", team.mock.url)
    assert (done.exit_code, "since OpenRouter issued it" in done.output) == (2, True)
    with pytest.raises(InvalidInput, match="since OpenRouter issued it"):
        run_pipeline("q", url=team.mock.url)
    with pytest.raises(InvalidInput, match="since Zep issued it"):
        run_pipeline("q", memory={"url": team.mock.url})
    assert not team.mock.calls
    run_pipeline("q", url=team.mock.url, headers={"Authorization": "Bearer sk-or-v1-CANARY"})
    configure(f"{team.mock.url}/elsewhere")
    assert team.command("run", "--url", team.mock.url).exit_code == 0


@pytest.mark.sandbox
def test_the_lock_and_a_recording_hold_no_secret(tmp_path):
    agent = {"prompt": "go", "live": True, "env": {"clientSecret": "CANARY1aaaa"}}
    checks = {"a": {"output_contains": "Done"}, "b": {"output_lacks": "CANARY1aaaa!"}}
    write(
        tmp_path, {"a.json": [{"id": id, "trials": 1, "agent": agent, "checks": [one]} for id, one in checks.items()]}
    )
    with endpoint(lambda _: "Done with CANARY1aaaa") as model:
        options = ["--update", "--lock", "out/lock.json", "--record", "out"]
        (tmp_path / "out").mkdir()
        run = evaluate(tmp_path, "a.json", "--model", "m", "--base-url", model.url, *options)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a.recorded.dryrig.yaml", "lock.json"]
    assert leaks(tmp_path, str(run)) == []
    assert dryrig("run", "out/a.recorded.dryrig.yaml", cwd=tmp_path).returncode == 0
