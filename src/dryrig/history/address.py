"""Where the store is. Finding that out imports no database library."""

from __future__ import annotations

import os

from dryrig.config import Config

VARIABLE = "DRYRIG_STORE"


def is_named(config: Config, url: str | None = None) -> bool:
    """Whether the user chose a store. If not, it is a file of the project's own."""
    return bool(url or os.environ.get(VARIABLE) or config.settings.store.url)


def named_url(config: Config, url: str | None = None) -> str | None:
    return url or os.environ.get(VARIABLE) or config.expand(config.settings.store.url or "") or None
