"""No secret is saved or shown, and its mask lets no check pass."""

import pytest
from pipelines.mock_pipeline import crayon
from team import outcomes, team  # noqa: F401

from support import bash, dryrig, write

DOT_ENV = "STRIPE=sk_live_CANARY1aaaaaaaaaaaaaaaaaaaa\nDB_PASSWORD=CANARY2 with spaces\nexport dbPwd='CANARY3'\n"


def leaks(folder, *texts):
    files = [file for name in ("out", ".dryrig") for file in (folder / name).rglob("*") if file.is_file()]
    assert files
    everything = {**dict(enumerate(texts)), **{file.name: file.read_text(errors="replace") for file in files}}
    return [where for where, text in everything.items() if "CANARY" in text]


@pytest.mark.sandbox
def test_nothing_that_a_run_writes_or_publishes_holds_a_secret(team):  # noqa: F811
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
def test_rescoring_does_not_pass_what_the_real_text_would_fail(team, first, later):  # noqa: F811
    def write_cases(check):
        hook = {"command": PRINTS, "event": "SessionStart", "files": {"a": "b"}}
        others = {"same": {"request_lacks": "absent"}, "value": {"request_contains": "hunter2"}, "changed": check}
        write(team.folder, {"a.dryrig.json": [{"id": id, "hook": hook, "checks": [one]} for id, one in others.items()]})

    write_cases(first)
    run = team.run()
    write_cases(later)
    assert outcomes(team.json("rescore", run, status=3)) == {"same": "pass", "value": "pass", "changed": "inconclusive"}
