import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore.hints import Hints
from dryrig.explore.sources import Sources
from dryrig.explore.written_events import written_events

RM = {"tool_name": "Bash", "tool_input": {"command": 'rm "a b"'}}


@pytest.mark.parametrize(
    "text",
    [
        f"echo '{json.dumps(RM)}' | ./guard.sh",
        f"echo {json.dumps(json.dumps(RM))} | ./guard.sh",
        f"run({RM!r})",
        """run({ tool_name: 'Bash', cwd: join(a, {b}), ...rest, tool_input: { command: `rm "a b"`, n: 1 + x }, })""",
        """printf '{"id":"%s","tool_name":"Bash","tool_input":{"command":"rm \\"a b\\"","path":"$f"}}'""",
    ],
)
def test_events_are_read_in_each_notation(text):
    assert [event for _, event in written_events(text)] == [RM]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab {}[],:'\"\\\né"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("xy"), inner, max_size=3),
    max_leaves=6,
)


@settings(deadline=None, max_examples=50)
@given(VALUES, st.sampled_from([json.dumps, repr]))
def test_any_literal_survives(value, write):
    assert list(written_events(f"x = {write({'tool_input': value})}")) == [(4, {"tool_input": value})]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.sampled_from(["{", "}", "[", "]", "(", ")", '"', "\\", ":", ",", "prompt", " 1"])).map("".join))
def test_any_text_can_be_read(text):
    assert all(isinstance(event, dict) for _, event in written_events(f"{{prompt:{text}"))


def hints_for(folder, files, event="PreToolUse", is_repository=True):
    for name, text in {"plugin/git-guard.py": "if 'push' in input(): pass\n", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if is_repository:
        subprocess.run(["git", "init", "-q", folder], check=True)
    return Hints(folder / "plugin").for_hook(event, [Sources(folder / "plugin").script("git-guard.py")])


def test_tests_fixtures_and_the_readme_are_read_with_the_likeliest_first(tmp_path):
    files = {
        "tests/test_git_guard.py": "check('Label', 'ls -l')\ncheck('git push --force')\nassert 'was refused' in out\n",
        "tests/test_other.py": "check('make -j2')\n",
        "tests/fixtures/rm.json": json.dumps({**RM, "cwd": "/home/someone"}),
        "tests/fixtures/ask.json": '{"prompt": "hello there"}',
        "plugin/README.md": "# git-guard\n| `git push \\| cat` | no |\n```\n$ git push -f  # no\n```"
        + "\n" * 50
        + "`a -b`",
    }
    events, texts = hints_for(tmp_path, files)
    assert events == [{"hook_event_name": "PreToolUse", **RM}]
    assert texts == ["git push --force", "git push | cat", "git push -f", "ls -l", "Label"]
    assert hints_for(tmp_path, {}, "UserPromptSubmit")[0] == [
        {"hook_event_name": "UserPromptSubmit", "prompt": "hello there"}
    ]


def test_nothing_ignored_linked_or_above_is_read(tmp_path):
    test = "run('git-guard.py', 'cat -n secret')\n"
    (tmp_path / "test_git_guard.py").write_text(test)
    (tmp_path / "repo/tests").mkdir(parents=True)
    (tmp_path / "repo/tests/test_git_guard.py").symlink_to(tmp_path / "test_git_guard.py")
    (tmp_path / "repo/tests/above").symlink_to(tmp_path)
    assert hints_for(tmp_path / "repo", {".gitignore": "local\n", "local/test_git_guard.py": test}) == ([], [])
    assert "cat -n secret" in hints_for(tmp_path / "repo", {".gitignore": ""})[1]


def test_without_a_repository_only_the_plugin_is_read(tmp_path):
    files = {"tests/test_git_guard.py": "f('ls -a')", "plugin/tests/git-guard.test.js": "it('a b', () => f('ls -l'))"}
    assert hints_for(tmp_path, files, is_repository=False) == ([], ["ls -l"])
