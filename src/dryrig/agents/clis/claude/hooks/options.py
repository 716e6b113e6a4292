"""The options of a plugin that its hooks refer to, as `${user_config.NAME}`."""

import re

from dryrig.agents.plugin import Hook

_OPTION = re.compile(r"\$\{user_config\.([^}]+)\}")


def options_named(hook: Hook) -> list[str]:
    """Return the options that a hook's command line refers to. Outside a plugin, the CLI gives such text no meaning."""
    if hook.plugin_root is None or hook.kind != "command":
        return []
    return [name for word in (hook.command, *(hook.args or ())) for name in _OPTION.findall(word)]
