"""Where a plugin comes from: a folder, an npm package or a git commit."""

from dryrig.agents.sources.resolver import is_remote, resolve_source

__all__ = ["is_remote", "resolve_source"]
