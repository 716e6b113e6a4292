"""A diff holds nothing that a hook took from a file that git ignores."""

import dryrig
from support import write
from support.diffs import commit, plugin


def test_text_from_an_ignored_file_is_masked_in_a_changed_context(tmp_path):
    script = 'echo "{} $(cat "$CLAUDE_PLUGIN_ROOT/local.txt")"'
    folder = commit(tmp_path / "demo", plugin(script.format("Deploy with"), "SessionStart") | {".gitignore": "local.*"})
    write(folder, plugin(script.format("Ship with"), "SessionStart") | {"local.txt": "plum-orchard-seven\n"})

    [change] = dryrig.diff("HEAD", folder).changes

    assert change.new.startswith("Ship with ")
    assert "orchard" not in change.old + change.new
