"""The audit of permission rules, instructions, mods, status lines and output styles. It knows no CLI."""

from dryrig.agents.declarations import Project
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.declared.group import Group
from dryrig.audit.components.declared.instructions import Instructions
from dryrig.audit.components.declared.mods import Mods
from dryrig.audit.components.declared.output_styles import OutputStyles
from dryrig.audit.components.declared.permissions import PermissionRules
from dryrig.audit.components.declared.status_lines import StatusLines
from dryrig.audit.observations import ComponentResult

__all__ = ["Group", "read_declarations"]


def read_declarations(plugin: Plugin) -> tuple[list[Group], list[ComponentResult]]:
    """Return a group for each kind that a plugin declares, and what is lost with a settings file that does not load."""
    profile = profile_for(plugin.cli)
    support, components = profile.load_declarations(), profile.load_components()
    if support is None or components is None or plugin.rejected:
        return [], []
    project = Project(plugin, profile.load_layout(), profile.load_hooks(), components.review)
    project.hide_personal_settings()
    groups = [kind(project, support) for kind in (PermissionRules, Instructions, Mods, StatusLines, OutputStyles)]
    dropped = [
        ComponentResult.at(place, kind, name, reason, status="broken", exercised=True, loaded=False)
        for kind, name, place, reason in support.dropped(project)
    ]
    return [group for group in groups if group.read.components], dropped
