"""`load_plugin`, the public way to read a plugin or project without running it."""

import os
from dataclasses import replace

from dryrig.agents.loader.assembly import load
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.agents.sources import resolve_source


def load_plugin(source: str | os.PathLike[str], *, cli: str = DEFAULT_CLI) -> Plugin:
    """Load a plugin or project as a CLI would. None of its code runs.

    Args:
        source: A folder, `npm:NAME@VERSION` or `git+URL@COMMIT`. A remote source may end in `#SUBFOLDER`.
        cli: The CLI whose rules to follow.

    Returns:
        What the CLI would load, with warnings about what it would leave out.

    Raises:
        InvalidInput: The source does not exist or exceeds a limit, or the CLI would reject its manifest.
        SetupError: A remote source cannot be fetched.
    """
    profile = profile_for(cli)
    plugin = load(resolve_source(source), profile)
    hooks = [replace(hook, cli=cli) for hook in plugin.hooks]
    return replace(plugin, cli=cli, hooks=hooks, status_lines=[replace(line, cli=cli) for line in plugin.status_lines])
