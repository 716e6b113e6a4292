"""The SQL store: an index of run folders, the queries over it, and the gate that depends on them."""

import os

from dryrig.config import Config

STORE_VARIABLE = "DRYRIG_STORE"


def is_store_configured(config: Config, url: str | None) -> bool:
    """Return whether the user chose a store. Every run checks this, so it must import no database library."""
    return bool(url or os.environ.get(STORE_VARIABLE) or config.settings.store.url)
