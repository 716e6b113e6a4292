"""A rejected plugin or settings file is an error with its own type and the CLI's reason."""

import pytest

from dryrig import run_agent
from dryrig.adapters import PluginRejected, SettingsRejected
from dryrig.agents.registry import CLIS
from support import write

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("cli", CLIS)
def test_a_rejected_plugin(cli, tmp_path):
    with pytest.raises(PluginRejected) as caught:
        run_agent("go", cli=cli, plugin_dir=write(tmp_path, {".claude-plugin/plugin.json": "{"}))
    error = caught.value
    (reason,) = error.reasons
    assert error.summary.endswith(f": {reason}")
    assert str(error).startswith(f"{error.summary}\nnote: ")
    assert error.trace.cli == cli


def test_a_dropped_settings_file():
    with pytest.raises(SettingsRejected) as caught:
        run_agent("go", files={".claude/settings.json": {"permissions": 1}})
    assert caught.value.file == ".claude/settings.json"
    assert caught.value.reasons[0].startswith("permissions: ")
