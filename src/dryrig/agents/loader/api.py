"""Reading a plugin or project without running it."""

from __future__ import annotations

import os
from dataclasses import replace

from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, adapter_for
from dryrig.agents.sources import resolve_source


def load_plugin(source: str | os.PathLike[str], *, cli: str = DEFAULT_CLI) -> Plugin:
    """Assemble a folder, `npm:NAME@VERSION` or `git+URL@COMMIT` as `cli` would. None of its code runs."""
    plugin = adapter_for(cli).load(resolve_source(source))
    return replace(plugin, cli=cli, hooks=[replace(hook, cli=cli) for hook in plugin.hooks])
