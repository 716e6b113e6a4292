"""The audit of everything but hooks: skills, commands, agents, MCP servers and marketplaces.

It knows no CLI. It follows the `Layout` and the `ComponentSupport` of the profile that a plugin was loaded for.
"""

from dryrig.audit.components.invocations import confirm_rejection, survey
from dryrig.audit.components.marketplaces import Marketplace, MarketplaceEntry, read_marketplace
from dryrig.audit.components.static_review import load_for_audit, review
from dryrig.audit.components.unloaded import unloaded_components

__all__ = [
    "Marketplace",
    "MarketplaceEntry",
    "confirm_rejection",
    "load_for_audit",
    "read_marketplace",
    "review",
    "survey",
    "unloaded_components",
]
