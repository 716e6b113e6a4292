"""`Job`, which is what the action's steps hand on to each other."""

from __future__ import annotations

import os
import re
from pathlib import Path

import msgspec

from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput
from dryrig.reports.annotations import log_text, repository_path


class Base(msgspec.Struct, frozen=True):
    """What the plugin is compared with. Without a `source`, `label` says why there is none."""

    label: str
    source: str = ""
    is_error: bool = False


class Result(msgspec.Struct, frozen=True):
    """The outcome of the diff, the audit or the cases. `headline` and `details` are Markdown."""

    headline: str
    blocks: bool
    details: str = ""


_UNFINISHED = Result("did not finish; the job's log says why", blocks=True)


class Job(msgspec.Struct, kw_only=True):
    """The inputs, and the results so far. A step that dies leaves a result that blocks."""

    plugin: str
    cli: str
    audit_mode: str
    block_on: list[str]
    fetches_deps: bool
    has_paths: bool
    name: str
    reports: str
    base: Base = Base("it was not looked for", is_error=True)
    git_configs: dict[str, bytes] = {}  # The files that credentials were taken out of, as they were.
    diff: Result = _UNFINISHED
    audit: Result = _UNFINISHED
    has_cases: bool = True

    @classmethod
    def from_inputs(cls, reports: str) -> Job:
        """Return the job for the action's inputs, which are in the environment."""
        plugin = os.environ["INPUT_PLUGIN"]
        if not os.path.isdir(plugin):
            raise InvalidInput(f"the input 'plugin' is a folder of the checkout, and there is no folder {plugin!r}")
        block_on = re.findall(r"[^\s,]+", os.environ["INPUT_BLOCK_ON"])
        return cls(
            # Written as a path, since `dryrig diff` also takes a revision.
            plugin="." if (relative := os.path.relpath(plugin)) == "." else f"./{relative}",
            cli=_choice("cli", os.environ["INPUT_CLI"], "claude", "codex"),
            audit_mode=_choice("audit", os.environ["INPUT_AUDIT"], "block", "strict", "warn", "skip"),
            block_on=[_choice("block-on", word, "changes", "loosening", "undecided") for word in block_on],
            fetches_deps=_choice("deps", os.environ["INPUT_DEPS"], "true", "false") == "true",
            has_paths=bool(os.environ["INPUT_PATHS"].strip()),
            name=os.environ["INPUT_NAME"],
            reports=reports,
        )

    @classmethod
    def load(cls, file: str) -> Job:
        return msgspec.json.decode(Path(file).read_bytes(), type=cls)

    def repository_path(self, file: str = "") -> str:
        """Return the path of the plugin, or of one of its files, from the repository's root."""
        return repository_path(Path(self.plugin).absolute(), file)

    def save(self, file: str) -> None:
        Path(file).write_bytes(msgspec.json.encode(self))


def log(text: str) -> None:
    """Print text that may come from the plugin, a branch's name or an input."""
    print(log_text(text), flush=True)


def set_output(name: str, value: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"{name}={value}\n")


def config_or_default() -> Config:
    """Return the project's settings. An invalid file fails the audit and the cases, which must still be reported."""
    try:
        return find_config()
    except InvalidInput:
        return Config(Path.cwd())


def _choice(name: str, value: str, *allowed: str) -> str:
    if value not in allowed:
        raise InvalidInput(f"the input {name!r} takes {', '.join(allowed[:-1])} or {allowed[-1]}, not {value!r}")
    return value
