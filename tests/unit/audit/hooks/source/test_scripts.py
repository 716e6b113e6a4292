from dryrig import load_plugin
from dryrig.audit.hooks.source.inputs import mine_inputs
from dryrig.audit.hooks.source.scripts import SourceReader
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
    inputs = set(mine_inputs(SourceReader(root, plugin.hooks).read(plugin.hooks[0])).texts)
    assert {"halt", "reboot"} <= inputs
    assert not {"private", "a comment"} & inputs
