"""`compare_components`, which compares two versions in all but the runs of their command hooks."""

from __future__ import annotations

from dryrig.changes.components.bundles import compare_bundles
from dryrig.changes.components.definitions import compare_definitions, pair_definitions
from dryrig.changes.components.hooks import compare_other_hooks
from dryrig.changes.components.mods import compare_mods
from dryrig.changes.components.permissions import compare_permissions
from dryrig.changes.components.requests import with_requests
from dryrig.changes.components.servers import compare_servers
from dryrig.changes.components.settings import compare_settings
from dryrig.changes.components.sides import Sides
from dryrig.changes.result import DiffPart
from dryrig.changes.versions import Versions


def compare_components(versions: Versions) -> DiffPart:
    """Return what differs. The CLI is started only for what a changed file can affect. Do not call it in the pool."""
    sides = Sides(versions)
    pairs = pair_definitions(sides)
    parts = [
        compare_definitions(sides, pairs),
        compare_settings(sides),
        compare_other_hooks(sides),
        compare_permissions(sides),
        compare_servers(sides),
        compare_mods(sides),
    ]
    found = with_requests(sides, pairs, DiffPart.join(parts))
    found = DiffPart.join([found, compare_bundles(sides, pairs, found.files)])
    found.files &= versions.changed
    found.runs = sides.runs
    return found
