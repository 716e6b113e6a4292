from dryrig import load_plugin
from dryrig.audit.hooks.static_analysis.scripts import SourceReader, is_project_file, read_line
from support import hooks, write


def test_imports_and_lists_are_followed_but_not_out_of_the_plugin(tmp_path):
    files = {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "hooks/hooks.json": hooks(PreToolUse='python3 "${CLAUDE_PLUGIN_ROOT}/hooks/main.py"'),
        "hooks/main.py": 'from rules import WORDS\n# "a comment"\nopen("../../outside.txt"); open("link.txt")\n',
        "hooks/rules.py": 'WORDS = ["halt"] + load("more.json")\n',
        "hooks/more.json": ["reboot"],
    }
    root = write(tmp_path / "kit", files)
    (tmp_path / "outside.txt").write_text("private\n")
    (root / "hooks/link.txt").symlink_to(tmp_path / "outside.txt")
    plugin = load_plugin(root)
    text = "".join(file.text for file in SourceReader(root, plugin.hooks).read(plugin.hooks[0]).files)
    assert [word in text for word in ("halt", "reboot", "private", "a comment")] == [True, True, False, False]


def test_a_line_is_not_read_through_a_link_out_of_the_root(tmp_path):
    root = write(tmp_path / "kit", {"own.txt": "first\r\nsecond\n"})
    (tmp_path / "outside.txt").write_text("private\n")
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert [read_line(root, root / "own.txt", number) for number in (1, 2, 9)] == ["first", "second", ""]
    assert read_line(root, root / "link.txt", 1) == ""


def test_the_instruction_files_of_every_cli_belong_to_the_project():
    names = ("CLAUDE.md", "AGENTS.md", "README.md", "RULES.md")
    assert [is_project_file(name, "codex") for name in names] == [True, True, True, False]
