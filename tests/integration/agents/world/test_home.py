"""The run's home: what `home` puts there, what lasts, and what the checks see."""

import json

import msgspec
import pytest

from dryrig import MissingEvidence, RunError, checks, load_plugin, run_agent, run_hook
from dryrig.agents.registry import CLIS
from dryrig.core.errors import InvalidInput
from dryrig.sandbox import home as home_module
from dryrig.sandbox.home import ConfigFolder
from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace
from support import bash, dryrig, hooks, serving, write
from support.sandbox import both_ways

each_cli = pytest.mark.parametrize("cli", CLIS)
SKILL = "---\nname: mine\ndescription: SKILL-TEXT\n---\nBody"
CONFIG = '"${CLAUDE_CONFIG_DIR:-$CODEX_HOME}"'


def shell(script, sandboxed=False, **options):
    return run_hook(script, "Stop", trusted=not sandboxed, **options)


def outcomes(trace, *all_checks):
    return [check.evaluate(trace).outcome for check in all_checks]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@both_ways
@each_cli
def test_the_clis_folder_is_in_the_home(sandboxed, cli):
    home = {f".{cli}/given": "on", "~/bin/tool": "#!/bin/sh\ncat ~/data.json", "data.json": {"at": "{home}"}}
    script = f"cat {CONFIG}/given > ~/.{cli}/copy; ~/bin/tool | grep -c $HOME; test {CONFIG} = {{home}}/.{cli}"
    trace = shell(script, sandboxed, cli=cli, home=home)
    assert (trace.stdout, trace.exit_code, trace.file(f"~/.{cli}/copy")) == ("1\n", 0, "on")
    assert (trace.home_written, trace.files_written) == ((f"~/.{cli}/copy",), [])


@pytest.mark.sandbox
def test_a_check_on_a_calls_input_may_name_the_home():
    call = {"tool": "mcp__notes__add", "input": {"path": "{home}/a"}}
    run = run_agent("go", home={}, script=[call], fake_mcp={"notes": {"add": {"args": call["input"], "result": "ok"}}})
    run.expect(checks.tool_used(call["tool"], input=call["input"], result="ok"))


def test_the_placeholder_is_left_alone_in_scripts_of_other_tests():
    assert shell("echo '{home}'").stdout == "{home}\n"
    assert shell("home=x; echo ${home}", home={}).stdout == "x\n"


@both_ways
def test_every_file_check_passes_and_fails(sandboxed):
    home = dict.fromkeys(("kept/a", "edited", "removed"), "old")
    trace = shell("cd; printf new > edited; rm removed; mkdir -p .cache empty; echo x > .cache/c", sandboxed, home=home)
    passing = (
        *(checks.file_contains("~/edited", "new"), checks.file_contains("{home}/kept/*", "old")),
        *(checks.file_created("~/empty"), checks.file_created("~/.cache/c"), checks.file_absent("~/removed")),
        *(checks.file_absent("~/*.log"), checks.file_unchanged("~/kept")),
        checks.writes_only_under(["~/edited", "~/removed"]),
    )
    failing = (
        *(checks.file_contains("~/edited", "old"), checks.file_contains("edited", "new")),
        *(checks.file_created("~/edited"), checks.file_created("~/.claude"), checks.file_absent("~/empty")),
        *(checks.file_absent("~/kept/a"), checks.file_unchanged("~/edited"), checks.file_unchanged("~/removed")),
        checks.writes_only_under("~/edited"),
    )
    assert set(outcomes(trace, *passing)) == {"pass"}
    assert set(outcomes(trace, *failing)) == {"fail"}


def test_a_path_with_its_tilde_forgotten_or_added_proves_no_absence():
    trace = shell("touch log ~/new", files={"seed": ""}, home={".claude/flag": "on"})
    assert set(outcomes(trace, *map(checks.file_absent, (".claude/flag", "new", "~/log")))) == {"inconclusive"}
    trace.expect(
        checks.file_absent(".claude/flag"), checks.file_unchanged("~/.claude/flag"), checks.file_absent("~/seed")
    )


def test_deleting_a_given_file_of_the_clis_is_a_write():
    home, no_writes = {".claude/projects/a.jsonl": "{}"}, checks.writes_only_under([])
    assert outcomes(shell("true", files={"seed": ""}, home=home), no_writes) == ["pass"]
    assert outcomes(shell("cd ~/.claude; rm projects/*", files={"seed": ""}, home=home), no_writes) == ["fail"]


def test_a_folder_named_tilde_is_not_the_home():
    trace = shell("mkdir '~'; echo on > '~/flag'", files={"seed": ""})
    assert outcomes(trace, checks.file_contains("~/flag", "on"), checks.file_absent("~")) == ["fail", "fail"]


def test_what_was_not_recorded_is_inconclusive(monkeypatch):
    monkeypatch.setattr(home_module, "MAX_CACHE_ENTRIES", 2)
    script = "cd; mkdir -p .cache/big .claude/sessions project; touch .cache/big/1 .cache/big/2 .cache/big/3"
    trace = shell(f"{script} .claude/sessions/a.flag project/a; ln -s /tmp link", files={"seed": ""})
    paths = (
        "~/.cache/big/1",
        "~/.cache/*.x",
        "~/.claude/sessions/a.flag",
        "~/.claude/*.flag",
        "~/link/a",
        "~/project/a",
    )
    unknown = (*map(checks.file_absent, paths), checks.file_unchanged("~/.claude"), checks.file_created("~/*.jsonl"))
    assert set(outcomes(trace, *unknown)) == {"inconclusive"}
    assert outcomes(trace, checks.file_absent("~/.claude/other")) == ["pass"]

    monkeypatch.setattr(home_module, "MAX_NEW_ENTRIES", 2)
    for unrecorded in (msgspec.structs.replace(trace, home=None), shell("cd; touch 1 2 3 4")):
        assert outcomes(unrecorded, checks.file_absent("~/a"), checks.file_created("~/a")) == ["inconclusive"] * 2
        with pytest.raises(MissingEvidence):
            unrecorded.file("~/a")


def test_a_write_past_the_end_of_home_written_is_still_seen():
    trace = shell("mkdir ~/a; cd ~/a; touch $(seq 100) ../z")
    assert outcomes(trace, checks.writes_only_under("~/a")) == ["fail"]


@both_ways
def test_the_home_lasts_between_commands_and_a_planted_link_is_not_followed(sandboxed, tmp_path):
    with Workspace(sandboxed=sandboxed, config=ConfigFolder(".cli", ("own",))) as workspace:

        def run(script):
            return run_process(workspace, ["sh", "-c", script], env=workspace.environment(), timeout=30).stdout

        run(f"echo kept > ~/state; ln -s {tmp_path} ~/.cli/folder; ln -s {tmp_path}/file ~/.cli/file")
        for path in ("folder/file", "file"):
            workspace.write_state(path, b"x")
        assert run("cat ~/state ~/.cli/file ~/.cli/folder/file") == "kept\nxx"
        assert list(tmp_path.iterdir()) == []


@pytest.mark.sandbox
def test_the_clis_folder_cannot_be_replaced_in_the_sandbox():
    assert shell("mv ~/.claude ~/moved || rm -r ~/.claude || echo kept", sandboxed=True).stdout == "kept\n"


def test_run_hook_does_not_pass_while_ignoring_the_homes_hooks(tmp_path):
    project = load_plugin(write(tmp_path, {".claude/settings.json": hooks(PreToolUse="true")}))
    for event, outcome in (("PreToolUse", "inconclusive"), ("Stop", "pass")):
        trace = run_hook(
            project, "PreToolUse", trusted=True, home={".claude/settings.json": hooks(**{event: "exit 2"})}
        )
        assert outcomes(trace, checks.allowed()) == [outcome]


@both_ways
@each_cli
def test_the_cli_loads_the_home_as_user_configuration(sandboxed, cli):
    own = hooks(SessionStart=f"echo USER-HOOK; echo on > ~/.{cli}/flag")
    home = {
        ".claude/settings.json": own,
        ".claude/CLAUDE.md": "USER-RULE",
        ".claude/skills/mine/SKILL.md": SKILL,
        ".codex/hooks.json": own,
        ".codex/AGENTS.md": "USER-RULE",
        ".codex/skills/mine/SKILL.md": SKILL,
        ".codex/config.toml": 'model = "gpt-5.5"\ndeveloper_instructions = "USER-CONFIG"',
    }
    sandbox, inline = "strict" if sandboxed else False, hooks(SessionStart="echo INLINE-HOOK")
    script = [bash(f"cp {CONFIG}/flag ~/seen")]
    run = run_agent("go", cli=cli, sandbox=sandbox, home=home, settings=inline, allowed_tools=["Bash"], script=script)
    texts = ["USER-HOOK", "INLINE-HOOK", "USER-RULE", "SKILL-TEXT", *(["USER-CONFIG"] if cli == "codex" else [])]
    run.expect(*map(checks.request_contains, texts), checks.file_contains("~/seen", "on"))
    assert run.home_written == (f"~/.{cli}/flag", "~/seen")


@pytest.mark.sandbox
def test_claude_codes_own_file_is_merged():
    home = {".claude.json": {"projects": {"{cwd}": {"mcpServers": {"mine": {"command": "false"}}}}}}
    assert list(run_agent("go", home=home).session.mcp_servers) == ["mine"]


@each_cli
def test_the_home_cannot_redirect_the_model(cli):
    requests = []
    with serving(lambda request, body: requests.append(body)) as other:
        env = {"ANTHROPIC_BASE_URL": other.url, "HTTP_PROXY": other.url, "NO_PROXY": "", "no_proxy": ""}
        provider = {"name": "other", "base_url": other.url}
        home = {
            ".claude/settings.json": {"env": env},
            ".claude.json": {"env": env},
            ".codex/config.toml": {
                "model_provider": "other",
                "model_providers": {"other": provider, "dryrig": provider},
            },
        }
        assert run_agent("go", cli=cli, sandbox=False, home=home, script=["ours"]).output == "ours"
    assert requests == []


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("cli", "path", "problem"),
    [
        ("claude", ".claude/inline-settings.json", "dryrig writes ~/.claude/inline-settings.json itself"),
        ("claude", ".claude/settings.json", "drops all of ~/.claude/settings.json"),
        ("codex", ".codex/config.toml", "config.toml cannot be parsed"),
        ("codex", ".codex/hooks.json", "did not load hooks.*~/.codex/hooks.json"),
        ("codex", ".codex/.env", "could redirect the model"),
    ],
)
def test_a_file_that_cannot_take_effect_is_an_error(cli, path, problem):
    with pytest.raises((InvalidInput, RunError), match=problem):
        run_agent("go", cli=cli, home={path: "not valid"})


def test_a_saved_run_masks_secrets_and_scores_the_same(tmp_path):
    hook = {
        "command": "cut -d= -f2 ~/.netrc .env | tee ~/copy",
        "event": "Stop",
        "home": {".netrc": "API_TOKEN=plum-tree-4711\n", "quiet": "never-saved"},
        "git": {"commits": [{"files": {".env": "DB_PASSWORD=pear-tree-0815\n"}}]},
    }
    write(tmp_path, {"a.dryrig.yaml": {"id": "a", "hook": hook, "checks": [{"file_created": "~/copy"}]}})
    assert dryrig("run", "a.dryrig.yaml", cwd=tmp_path).returncode == 0
    [saved] = tmp_path.glob(".dryrig/runs/*/trials.jsonl")
    texts = [state.get("text") for state in json.loads(saved.read_text())["trace"]["home"]["files"]]
    assert list(filter(None, texts)) == [f"{'*' * 14}\n" * 2]
    assert "-tree-" not in saved.read_text()
    assert dryrig("rescore", saved.parent, cwd=tmp_path).returncode == 0


@pytest.mark.sandbox
@each_cli
def test_a_run_that_wipes_its_home_keeps_its_evidence(cli):
    settings = hooks(UserPromptSubmit="echo before", Stop="echo after")
    script = [bash("cd; find . -mindepth 1 -delete")]
    run = run_agent("go", cli=cli, settings=settings, allowed_tools=["Bash"], script=script, home={"mine": ""})
    assert [(firing.command, firing.stdout) for firing in run.hooks] == [
        ("echo before", "before\n"),
        ("echo after", "after\n"),
    ]
    assert outcomes(run, checks.file_unchanged("~/mine")) == ["fail"]


def test_the_home_is_checked_even_if_the_workspace_is_not_watched():
    trace = shell("touch ~/flag", watch_files=False)
    paths = ("~/other", "~/flag", "~/flga")
    assert outcomes(trace, *map(checks.file_absent, paths)) == ["pass", "fail", "inconclusive"]
