"""What a run was asked to do: which cases to run, and with which options."""

from __future__ import annotations

import os
import shlex
from pathlib import PurePath
from typing import Annotated

import msgspec

from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER
from dryrig.runs.results import as_argument


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """The options that a run saves. In `run.json`, `paths` are relative to the run's folder, so a project can move."""

    paths: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    trials: int | None = None
    shard: tuple[int, int] | None = None
    # The value of `--url`. This and the other URLs are saved as "" if they may hold a key.
    url: str | None = None
    # Whether the command was `dryrig eval`, and whether it only scored the lock.
    live: bool = False
    from_lock: bool = False
    model: str | None = None
    base_url: str | None = None
    judge_model: str | None = None
    judge_url: str | None = None
    max_cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    # False for a run of dryrig 0.1, which did not save its cost limit.
    is_max_cost_known: bool = False

    @property
    def command(self) -> str:
        return "eval" if self.live else "run"

    def rerun_arguments(self) -> list[str]:
        """Return the command-line options that run a case again in the same way. An unsaved URL is shown as `URL`."""
        arguments = []
        for name in ("trials", "url", "model", "judge_model", "base_url", "judge_url"):
            if (value := getattr(self, name)) is not None:
                arguments += [_option_name(name), str(value or "URL")]
        return arguments

    def resume_arguments(self, saved: Selection) -> list[str]:
        """Return the arguments that `--resume` needs to continue with this selection, if the folder has `saved`."""
        arguments = []
        if self.paths != saved.paths:
            arguments += [as_argument(display_path(path)) for path in self.paths] or ["--all"]
        if self.filters != saved.filters:
            arguments += [word for text in self.filters for word in ("--filter", text)]
        if self.trials != saved.trials:
            arguments += ["--trials", str(self.trials)]
        if self.shard and self.shard != saved.shard:
            arguments += ["--shard", "{}/{}".format(*self.shard)]
        for name in ("url", "base_url", "judge_url"):
            if getattr(self, name) == "":
                arguments += [_option_name(name), "URL"]
        # The folder keeps the limit too, but showing it lets the user raise it.
        if self.max_cost is not None:
            arguments += ["--max-cost", f"{self.max_cost:.15g}"]
        return arguments


def _option_name(field: str) -> str:
    return "--" + field.replace("_", "-")


class Scope(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of the suite that a run covered, which tells a case that was not run from one that was removed."""

    live: bool = False
    # Relative to the project. Empty means all of it.
    paths: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None

    @property
    def partial(self) -> str:
        """The options that excluded cases, as a command line. Empty if there were none."""
        words = [word for text in self.filters for word in ("--filter", text)]
        if self.shard and self.shard[1] > 1:
            words += ["--shard", "{}/{}".format(*self.shard)]
        return shorten(shlex.join(words), 120)

    def partial_beside(self, other: Scope) -> str:
        """Return `partial`, or else this scope's paths if they cover only a part of `other`'s."""
        if not self.partial and other.has_paths_of(self) and not self.has_paths_of(other):
            return shorten(shlex.join(self.paths), 120)
        return self.partial

    def has_paths_of(self, other: Scope) -> bool:
        """Return whether each of `other`'s paths is inside one of this scope's."""
        if not self.paths:
            return True
        return all(any(map(PurePath(path).is_relative_to, self.paths)) for path in other.paths or (".",))

    def covers(self, other: Scope) -> bool:
        """Return whether this scope includes every case of `other` that still exists."""
        return self.live == other.live and not self.partial and self.has_paths_of(other)


def scope_of(selection: Selection) -> Scope:
    """Return the scope of a stored selection, whose paths are relative to the run's folder."""
    paths = tuple(os.path.normpath(os.path.join(STATE_FOLDER, "runs", "run", path)) for path in selection.paths)
    return Scope(live=selection.live, paths=paths, filters=selection.filters, shard=selection.shard)
