"""`World`: the arguments that `run_hook` and `run_agent` share to describe what a run finds around it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from dryrig.agents.arguments import checked_files
from dryrig.agents.world.git import GitState, parse_git
from dryrig.agents.world.home import parse_home
from dryrig.agents.world.own_folder import branch_note, close_repositories, needs_folder
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:  # A run without fakes does not import them.
    from dryrig.agents.world.fakes import Fakes
    from dryrig.agents.world.mcp import FakeServers
    from dryrig.agents.world.programs import FakePrograms


class World(msgspec.Struct, frozen=True, kw_only=True):
    """The validated arguments that describe a run's surroundings. Each field has its argument's name."""

    files: dict[str, Any] = {}
    git: GitState | Literal[False] | None = None
    home: dict[str, Any] | None = None
    install: bool = False
    fake_programs: FakePrograms = {}
    fake_mcp: FakeServers = {}

    @property
    def needs_a_copy(self) -> bool:
        """Whether the world changes the project, so that it cannot be built in the user's own folder."""
        fake_writes = any(answer.files for answers in self.fake_programs.values() for answer in answers)
        return bool(self.files or self.install or fake_writes) or self.git is not None

    @property
    def replaces(self) -> tuple[str, ...]:
        """The paths to leave out of the copy of the project."""
        return () if self.git is None else (".git",)

    @property
    def project_files(self) -> dict[str, Any]:
        """Each file that `files` or `git` writes into the project, with the content that is given last."""
        given = [self.files, *(self.git.file_sets if self.git else ())]
        return {path: content for files in given for path, content in files.items()}

    def needs_folder(self, command: str, folder: Path) -> bool:
        """Return whether a trusted command that `git` keeps from running in `folder` must get a copy of it."""
        return self.git is not None and needs_folder(command, folder, self.project_files)

    @property
    def texts(self) -> tuple[Any, ...]:
        """The values that may hold secrets."""
        return (self.files, self.home, self.fake_programs, self.fake_mcp, *(self.git.texts if self.git else ()))

    def build(self, workspace: Workspace) -> None:
        """Lay out the world in a workspace that already holds the project, and in which nothing has run."""
        if self.home is not None:
            workspace.write_home(self.home)
        workspace.write_files(self.files)
        if self.git:
            from dryrig.agents.world.repository import build_repository  # Most runs need none.

            build_repository(self.git, workspace)
        elif self.git is None and workspace.source and (note := branch_note(workspace.source)):
            workspace.note(note)

    def keep_from(self, own: Iterable[Path], workspace: Workspace) -> None:
        """With `git`, keep the run from the repositories of the user's `own` files, and of the project."""
        if self.git is not None:
            workspace.left_out_of_plugins = self.replaces
            workspace.env["GIT_CONFIG_NOSYSTEM"] = "1"
            if not workspace.sandboxed:
                close_repositories(filter(None, (*own, workspace.source)), workspace)

    def start_fakes(self, workspace: Workspace) -> Fakes | None:
        """Start the fakes, if there are any. Call it after `build`, which needs the real programs."""
        if not self.fake_programs and not self.fake_mcp:
            return None
        from dryrig.agents.world.fakes import Fakes

        return Fakes(self.fake_programs, self.fake_mcp, workspace, self.project_files.keys())


WORLD_ARGUMENTS = World.__struct_fields__


def parse_world(arguments: Mapping[str, Any]) -> World:
    """Validate the arguments that describe a world, and ignore any others. None means the default.

    Raises:
        InvalidInput: If an argument is invalid. The error's `path` starts with the argument's name.
    """
    with inside("install"):
        install = convert(arguments.get("install"), bool | None, "install")
    fakes = {}
    if arguments.get("fake_programs") is not None or arguments.get("fake_mcp") is not None:
        from dryrig.agents.world.fakes import parse_fakes

        fakes = parse_fakes(arguments)
    return World(
        files=checked_files(arguments.get("files")),
        git=parse_git(arguments.get("git")),
        home=parse_home(arguments.get("home")),
        install=bool(install),
        **fakes,
    )
