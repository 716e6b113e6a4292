"""The sources of plugins: folders, npm packages and git commits."""

from dryrig.agents.sources.resolver import is_remote, resolve_source, source_of

__all__ = ["is_remote", "resolve_source", "source_of"]
