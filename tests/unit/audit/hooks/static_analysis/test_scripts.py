import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.detectors.static import read_hooks
from dryrig.audit.hooks.static_analysis.scripts import is_project_file, read_line
from support import hooks, write


def sources(root, files, **commands):
    declared = hooks(**{event: f'"${{CLAUDE_PLUGIN_ROOT}}"/{command}' for event, command in commands.items()})
    plugin = load_plugin(write(root, {"hooks/hooks.json": declared, **files}))
    return [record.source for record in read_hooks(plugin, sandboxed=True)]


def test_code_in_any_language_is_followed_but_not_out_of_the_plugin(tmp_path):
    files = {
        "main.sh": "# a comment\n. ./rules.sh\nruby ./more.rb\n. ../outside.sh\n. ./link.sh\n",
        "rules.sh": "words=halt\n",
        "more.rb": "puts 'reboot'\n",
    }
    (tmp_path / "outside.sh").write_text("private\n")
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/link.sh").symlink_to(tmp_path / "outside.sh")
    [source] = sources(tmp_path / "kit", files, PreToolUse="main.sh")
    assert [word in source.text for word in ("halt", "reboot", "private", "a comment")] == [True, True, False, False]


def test_a_shared_launcher_does_not_bring_the_other_hooks_along(tmp_path):
    files = {"run.sh": "case $1 in *a.sh) . ./a.sh;; *) . ./b.sh;; esac\n", "a.sh": "exit 2\n", "b.sh": "exit 0\n"}
    found = sources(tmp_path, files, PreToolUse="run.sh a.sh", Stop="run.sh b.sh")
    assert [source.can_block for source in found] == [True, False]


@pytest.mark.parametrize(
    ("name", "code", "can_block"),
    [
        ("a.py", "import sys\nNO = 2\nsys.exit(NO)\n", True),
        ("a.py", "def depth():\n    return 2\n", False),
        ("a.js", "console.log(JSON.stringify({decision: 'block'}))\n", True),
        ("a.js", "if (style === 'block') render()\n", False),
        ("a.sh", "python3 -c 'import sys; sys.exit(2)'\n", True),
        ("a.rb", "exit 2\n", True),
    ],
)
def test_whether_code_can_block(name, code, can_block, tmp_path):
    assert sources(tmp_path, {name: code}, PreToolUse=name)[0].can_block == can_block


def test_evaluation_is_found_however_far_from_the_command_line(tmp_path):
    files = {"a.sh": ". ./b.sh\n" + "true\n" * 5_000, "b.sh": 'eval "$1"\n'}
    assert sources(tmp_path, files, PreToolUse="a.sh")[0].can_evaluate


def test_a_line_is_not_read_through_a_link_out_of_the_root(tmp_path):
    root = write(tmp_path / "kit", {"own.txt": "first\r\nsecond\n"})
    (tmp_path / "outside.txt").write_text("private\n")
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert [read_line(root, root / "own.txt", number) for number in (1, 2, 9)] == ["first", "second", ""]
    assert read_line(root, root / "link.txt", 1) == ""


def test_the_instruction_files_of_every_cli_belong_to_the_project():
    names = ("CLAUDE.md", "AGENTS.md", "README.md", "RULES.md")
    assert [is_project_file(name, "codex") for name in names] == [True, True, True, False]
