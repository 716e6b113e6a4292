"""How a model comes to use a skill under one CLI."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dryrig.agents.registry import adapter_for
from dryrig.core.errors import InvalidInput


@dataclass(frozen=True, kw_only=True)
class SkillUse:
    """An adapter whose CLI has skills gives one as its `skill_use`."""

    # Where a project keeps its own skills, each in a folder.
    folder: str
    # Whether a call, given as its tool's name and its input, asks for the skill of this name.
    asks_for: Callable[[str, Mapping[str, Any], str], bool]
    # What must be in `allowed_tools` for a choice not to be refused.
    allowed_tools: tuple[str, ...] = ()
    # What a reader of a rate should know, if the CLI does not itself say that a skill was used.
    caveat: str = ""


def skill_use(cli: str) -> SkillUse:
    found = getattr(adapter_for(cli), "skill_use", None)
    if not isinstance(found, SkillUse):
        raise InvalidInput(f"the adapter of {cli} does not say how skills are used", path=("cli",))
    return found
