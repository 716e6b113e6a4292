"""`World`: the arguments that `run_hook` and `run_agent` share to describe what a run finds around it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from dryrig.agents.arguments import checked_files
from dryrig.sandbox.workspace import Workspace


class World(msgspec.Struct, frozen=True, kw_only=True):
    """The validated arguments that describe a run's surroundings. Each field has its argument's name."""

    files: dict[str, Any] = {}

    @property
    def needs_a_copy(self) -> bool:
        """Whether the world changes the project, so that it cannot be built in the user's own folder."""
        return bool(self.files)

    @property
    def texts(self) -> tuple[Any, ...]:
        """The values that may hold secrets."""
        return (self.files,)

    def build(self, workspace: Workspace) -> None:
        """Lay out the world in a workspace that already holds the project, and in which nothing has run."""
        workspace.write_files(self.files)


WORLD_ARGUMENTS = World.__struct_fields__


def parse_world(arguments: Mapping[str, Any]) -> World:
    """Validate the arguments that describe a world, and ignore any others. None means the default.

    Raises:
        InvalidInput: If an argument is invalid. The error's `path` starts with the argument's name.
    """
    return World(files=checked_files(arguments.get("files")))
