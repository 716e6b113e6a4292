"""The sources of plugins: folders, npm packages and git commits."""

from dryrig.agents.sources.resolver import is_remote, resolve_source

__all__ = ["is_remote", "resolve_source"]
