"""What Codex's driver finds before it starts the CLI."""

import pytest

from dryrig import run_agent
from support import hooks


@pytest.mark.parametrize("file", [".codex/hooks.json", ".claude/settings.json"])
def test_a_hook_that_is_left_out_is_named_by_its_path_in_files(file):
    run = run_agent("go", cli="codex", script=["done"], files={file: hooks(PreTooluse="true")}, sandbox=False)
    assert [text for text in run.not_loaded if text.startswith(f"{file}:")]
    assert "laid-over" not in "".join(run.not_loaded)
