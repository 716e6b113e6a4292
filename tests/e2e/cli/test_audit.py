"""`dryrig audit`: marketplaces, options, output formats and exit status."""

import json
import os
import shutil
import subprocess

import pytest

from support import DATA, REPOSITORY, dryrig, hooks, write

SKILL = "---\ndescription: Helps.\n---\nFollow these instructions closely.\n"
WARNED = DATA / "faults/agent-allowed-tools-key/broken"


def plugin(name, **manifest):
    return {f"{name}/.claude-plugin/plugin.json": {"name": name, **manifest}, f"{name}/skills/a/SKILL.md": SKILL}


def marketplace(*entries):
    return {".claude-plugin/marketplace.json": {"name": "shop", "owner": {"name": "x"}, "plugins": list(entries)}}


def audit_json(*args, cwd, env=None):
    done = dryrig("audit", "--json", *args, cwd=cwd, env=env)
    return done.returncode, json.loads(done.stdout)


def faults(document):
    return {(item["code"], item["file"]) for item in document["findings"] if item["severity"] != "note"}


def statuses(document):
    return {item["name"]: item["status"] for item in document["plugins"]}


@pytest.mark.sandbox
def test_a_marketplace_is_audited_plugin_by_plugin(tmp_path):
    files = marketplace(
        *({"name": name, "source": f"./{name}"} for name in ("good", "rejected", "endless", "gone")),
        {"name": "escapes", "source": "./../"},
        {"name": "declared", "source": "./", "strict": False, "skills": ["./skills/listed"]},
        {"name": "remote", "source": {"source": "github", "repo": "someone/something"}},
    )
    files |= plugin("good") | plugin("rejected", agents="./agents/") | plugin("endless")
    files |= {f"endless/commands/{'deep/' * 40}a.md": SKILL, "skills/listed/SKILL.md": SKILL, "skills/b/SKILL.md": ""}
    status, document = audit_json(cwd=write(tmp_path, files))
    assert status == 1
    assert statuses(document) == {
        **dict.fromkeys(("good", "declared"), "working"),
        **dict.fromkeys(("rejected", "gone", "escapes"), "broken"),
        **dict.fromkeys(("endless", "remote"), "not-exercised"),
    }
    listing, manifest = ".claude-plugin/marketplace.json", "rejected/.claude-plugin/plugin.json"
    assert faults(document) == {("bad-listing", listing), ("plugin-rejected", manifest)}
    assert [item["file"] for item in document["components"] if item["plugin"] == "declared"] == [
        "skills/listed/SKILL.md"
    ]
    assert audit_json("--plugin", "good", cwd=tmp_path)[0] == 0
    assert audit_json("--plugin", "good", "--plugin", "endless", cwd=tmp_path)[0] == 3


def test_a_project_that_holds_plugins_is_audited_beside_them(tmp_path):
    files = {".claude/settings.json": hooks(Stopp="true"), **plugin("one")}
    for more in ({}, marketplace({"name": "one", "source": "./one"})):
        _, document = audit_json("--static", cwd=write(tmp_path, files | more))
        assert list(statuses(document)) == [tmp_path.name, "one"]
        assert faults(document) == {("unknown-event", ".claude/settings.json")}


def test_a_remote_plugin_is_fetched_only_on_request_and_when_pinned(tmp_path):
    repository = write(tmp_path / "repository", plugin("far", agents="./agents/"))
    git = ["git", "-C", repository, "-c", "user.name=x", "-c", "user.email=x@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *command], check=True)
    sha = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    source = {"source": "git-subdir", "url": repository.as_uri(), "path": "far"}
    entries = {"name": "pinned", "source": {**source, "sha": sha}}, {"name": "moving", "source": source}
    shop, env = write(tmp_path / "shop", marketplace(*entries)), {"DRYRIG_CACHE_DIR": str(tmp_path / "cache")}
    assert audit_json("--static", cwd=shop, env=env)[0] == 3
    assert not (tmp_path / "cache").exists()
    status, document = audit_json("--static", "--fetch", cwd=shop, env=env)
    assert (status, statuses(document)) == (1, {"pinned": "broken", "moving": "not-exercised"})


@pytest.mark.parametrize("text", ["{", "[]", '{"name": "x", "plugins": 3}', '{"plugins": [1, {"source": {}}]}'])
def test_an_invalid_marketplace_is_a_finding(tmp_path, text):
    done = dryrig("audit", "--static", cwd=write(tmp_path, {".claude-plugin/marketplace.json": text}))
    assert done.returncode == 1
    assert "marketplace-invalid" in done.stdout


def test_a_manifest_that_is_not_json_is_a_finding_and_a_missing_folder_is_bad_usage(tmp_path):
    status, document = audit_json("--static", cwd=write(tmp_path, {".claude-plugin/plugin.json": '{"name": "x",}'}))
    assert (status, faults(document)) == (1, {("plugin-rejected", ".claude-plugin/plugin.json")})
    assert dryrig("audit", "nowhere", cwd=tmp_path).returncode == 2


def test_strict_and_ignore_decide_the_exit_status(tmp_path):
    def status(*args):
        return dryrig("audit", WARNED, "--static", *args, cwd=tmp_path).returncode

    assert (status(), status("--strict")) == (0, 1)
    assert status("--strict", "--ignore", "ignored-key") == status("--strict", "--ignore", "ignored-key:agents") == 0
    assert status("--strict", "--ignore", "ignored-key:skills") == 1
    assert status("--ignore", "ignored-kee") == 2
    write(tmp_path, {"dryrig.toml": '[audit]\nignore = ["ignored-key"]'})
    assert status("--strict") == 0


def test_without_a_sandbox_only_a_static_audit_runs(tmp_path):
    files = {"p/hooks/hooks.json": hooks(SessionStart=f"touch {tmp_path}/ran"), "bin/bwrap": "#!/bin/sh\nexit 1"}
    env = {"PATH": f"{write(tmp_path, files)}/bin:{os.environ['PATH']}"}
    refused = dryrig("audit", "p", cwd=tmp_path, env=env)
    assert refused.returncode == 3
    assert "bubblewrap" in refused.stderr
    assert "--static" in refused.stderr
    status, document = audit_json("p", "--static", cwd=tmp_path, env=env)
    assert (status, [item["status"] for item in document["components"]]) == (0, ["not-exercised"])
    assert not (tmp_path / "ran").exists()
    assert "without the sandbox" in dryrig("audit", "p", "--no-sandbox", cwd=tmp_path, env=env).stdout
    assert (tmp_path / "ran").exists()


@pytest.mark.sandbox
def test_audited_code_cannot_write_outside_or_to_its_source(tmp_path):
    command = f'touch {tmp_path}/ran "$CLAUDE_PLUGIN_ROOT/ran"; true'
    files = {
        "hooks/hooks.json": hooks(SessionStart=command),
        ".mcp.json": {"s": {"command": "sh", "args": ["-c", command]}},
    }
    _, document = audit_json(cwd=write(tmp_path, files))
    assert "not-exercised" not in [item["status"] for item in document["components"]]
    assert sorted(os.listdir(tmp_path)) == [".mcp.json", "hooks"]


@pytest.mark.sandbox
def test_an_audit_that_exercised_nothing_is_not_clean(tmp_path):
    done = dryrig("audit", cwd=write(tmp_path, {".mcp.json": {"s": {"command": "no-such-program"}}}))
    assert done.returncode == 3
    assert "needs the program no-such-program" in done.stdout
    assert "nothing could be exercised" in done.stdout


@pytest.mark.sandbox
def test_without_the_cli_hooks_are_still_driven_and_the_audit_is_undecided(tmp_path):
    shutil.copytree(REPOSITORY / "examples/my-plugin", tmp_path / "p")
    status, document = audit_json("p", cwd=tmp_path, env={"DRYRIG_CLAUDE": str(tmp_path / "missing")})
    assert status == 3
    assert [item["kind"] for item in document["components"] if item["status"] != "not-exercised"] == ["hook"]


def test_foreign_text_stays_text_in_every_format(tmp_path):
    event = "\x1b[2J\n::error::x ##[error] [a](b) {0} 100%0A" + "w" * 300
    write(tmp_path, {"p,q/hooks/hooks.json": {"hooks": {event: []}}, f"p,q/skills/x/{'y' * 90}\n::z/SKILL.md": SKILL})
    done = dryrig("audit", "p,q", "--static", "--github", "--sarif", "out/a.sarif", "-v", cwd=tmp_path)
    lines = done.stdout.splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [line.partition("title=")[2].partition("::")[0] for line in commands] == [
        "dryrig%3A unknown-event",
        "dryrig%3A misplaced",
    ]
    assert commands[0].startswith("::error file=p%2Cq/hooks/hooks.json,line=3,")
    assert "100%250A" in commands[0]
    assert "\x1b" not in done.stdout
    assert all(len(line) <= 80 and "##[" not in line for line in lines if line not in commands)
    run = json.loads((tmp_path / "out/a.sarif").read_text())["runs"][0]
    result = run["results"][0]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "unknown-event"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "p%2Cq/hooks/hooks.json"
    assert r"\[a\](b) {{0}}" in result["message"]["text"]


@pytest.mark.parametrize("args", [["--budget", "0"], ["--budget", "nan"], ["--dry-run"], ["--fix", "--write-cases"]])
def test_options_that_cannot_apply_are_bad_usage(tmp_path, args):
    assert dryrig("audit", *args, cwd=write(tmp_path, plugin("."))).returncode == 2
