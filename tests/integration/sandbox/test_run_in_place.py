"""The temporary folders of a run in the caller's own folder."""

import json
import subprocess
import sys
import tempfile

import pytest

from dryrig import run_hook

LONG_ANSWER = {"hook_event_name": "Stop", "last_assistant_message": "word " * 400_000}


@pytest.fixture
def temp(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "temp"


@pytest.mark.parametrize(("cli", "config"), [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
def test_the_transcript_is_whole_when_the_hook_starts(temp, cli, config):
    trace = run_hook(f'find "${config}" -name "*.jsonl" -exec tail -n 1 {{}} + > last', LONG_ANSWER, cli=cli)
    assert trace.exit_code == 0
    assert json.dumps(LONG_ANSWER["last_assistant_message"]) in (temp.parent / "project/last").read_text()
    assert list(temp.iterdir()) == []


def test_nothing_is_left_when_no_hook_starts(temp):
    for _ in range(50):
        assert run_hook("exit 0", "PreToolUse", matcher="Edit").home_written == ()
        assert list(temp.iterdir()) == []


@pytest.mark.parametrize(
    "command", ['touch "$HOME/a" "$TMPDIR/b" "$CLAUDE_CONFIG_DIR/projects/c"', 'rm -r "$CLAUDE_CONFIG_DIR"']
)
def test_nothing_is_left_when_the_hook_changes_the_folders(temp, command):
    assert run_hook(command, "PreToolUse").exit_code == 0
    assert list(temp.iterdir()) == []


@pytest.mark.parametrize("matcher", ["Explore", "Plan"], ids=["chosen", "skipped"])
def test_a_transcript_that_cannot_be_written_starts_no_hook_and_breaks_no_later_run(temp, matcher):
    program = f"""
import resource, tempfile, dryrig
tempfile.tempdir = {str(temp)!r}
resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
event = dict(hook_event_name="SubagentStop", agent_type="Explore", last_assistant_message="x" * 2**17)
try:
    dryrig.run_hook("touch first", event, matcher={matcher!r})
except dryrig.SetupError as error:
    print(error)
dryrig.run_hook("touch second", "Stop")
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True, check=True, timeout=60)
    assert "cannot create the workspace" in done.stdout
    assert "File too large" in done.stdout
    assert [path.name for path in (temp.parent / "project").iterdir()] == ["second"]
    assert list(temp.iterdir()) == []
