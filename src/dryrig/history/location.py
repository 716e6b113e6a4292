"""The store's URL. This module imports no database library, so a run can check for a store cheaply."""

from __future__ import annotations

import os

from dryrig.config import Config

STORE_VARIABLE = "DRYRIG_STORE"


def is_store_configured(config: Config, url: str | None = None) -> bool:
    """Return whether the user chose a store. If not, the project's default SQLite file is used."""
    return bool(url or os.environ.get(STORE_VARIABLE) or config.settings.store.url)


def store_url(config: Config, url: str | None = None) -> str | None:
    """Return the first of `url`, $DRYRIG_STORE and `[store] url` that is set."""
    return url or os.environ.get(STORE_VARIABLE) or config.expand(config.settings.store.url or "") or None
