"""A plugin's options, which its hooks name as `${user_config.NAME}`."""

from __future__ import annotations

import re

from dryrig.agents.plugin import Hook

_OPTION = re.compile(r"\$\{user_config\.([^}]+)\}")


def options_named(hook: Hook) -> list[str]:
    """In a hook that is no plugin's, such text means nothing to the CLI."""
    if hook.plugin_root is None or hook.kind != "command":
        return []
    return [name for word in (hook.command, *(hook.args or ())) for name in _OPTION.findall(word)]
