"""`dryrig doctor`."""

from __future__ import annotations

import json
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import click

from dryrig.cli.console import say, width
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__


class Row(NamedTuple):
    """`missing` stops some kind of run, while `note` only narrows what can be tested."""

    name: str
    status: Literal["ok", "note", "missing"]
    detail: str


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON document.")
def doctor(as_json: bool) -> None:
    """Try what dryrig depends on, and say how to fix what is missing.

    It exits with 3 if there is no agent CLI, or if one that is installed, the sandbox or the configuration does not
    work.

    \b
    Example:
      dryrig doctor
    """
    from dryrig.reports.terminal import wrapped

    rows = list(_examine())
    if as_json:
        click.echo(json.dumps({"format": 1, "checks": [row._asdict() for row in rows]}))
    for row in () if as_json else rows:
        label = click.style(f"{row.status:<8}", fg={"ok": "green", "note": "yellow", "missing": "red"}[row.status])
        lines = [folded for line in printable(row.detail).splitlines() for folded in wrapped(line, width() - 19)]
        say(f"{label}{printable(row.name):<10} " + f"\n{'':19}".join(lines))
    sys.exit(3 if any(row.status == "missing" for row in rows) else 0)


def _examine() -> Iterator[Row]:
    yield Row("dryrig", "ok", f"{__version__}, on Python {platform.python_version()} ({sys.platform})")
    yield from _attempt("config", _config)
    yield from _clis()
    yield from _attempt("sandbox", _sandbox)
    for program, purpose in (("git", "git+ sources"), ("npm", "npm: sources"), ("node", "hooks written for Node.js")):
        path = shutil.which(program)
        yield (
            Row(program, "ok", path) if path else Row(program, "note", f"not on PATH; it is needed only for {purpose}")
        )


def _attempt(name: str, probe: Callable[[str], Iterator[Row]]) -> Iterator[Row]:
    try:
        yield from probe(name)
    except DryrigError as error:
        yield Row(name, "missing", str(error))


def _config(name: str) -> Iterator[Row]:
    from dryrig.config import find_config

    file = find_config().file
    yield Row(name, "ok", str(file) if file else "no dryrig.toml; the defaults apply")


def _clis() -> Iterator[Row]:
    """One CLI is enough, so another that is not installed is only a note."""
    from dryrig.agents.registry import DEFAULT_CLI, known_clis

    absent = {name: _why_absent(name) for name in known_clis()}
    for name, reason in absent.items():
        if not reason:
            yield from _attempt(name, _cli)
        elif name == DEFAULT_CLI and all(absent.values()):
            yield Row(name, "missing", reason)
        else:
            unless = ", which is the default" if name == DEFAULT_CLI else ""
            yield Row(name, "note", f"{reason}. It is needed only for cases with `cli: {name}`{unless}")


def _why_absent(name: str) -> str:
    from dryrig.agents.programs import WrongProgram
    from dryrig.agents.registry import profile_for

    try:
        profile = profile_for(name)
    except DryrigError:
        return ""
    try:
        profile.find_program()
    except DryrigError as error:
        return "" if isinstance(error, WrongProgram | InvalidInput) else str(error)
    return ""


def _cli(name: str) -> Iterator[Row]:
    from dryrig.agents.api import run_agent
    from dryrig.agents.registry import profile_for

    profile = profile_for(name)
    program = profile.find_program()
    # The run has no hook and no call, and the sandbox has a row of its own.
    trace = run_agent("hello", cli=name, script=["ready"], timeout=60, sandbox=False)
    version = trace.session.version
    if trace.output != "ready":
        yield Row(name, "missing", f"{program} did not pass on the scripted answer; it said: {shorten(trace.output)}")
    elif re.match(rf"{re.escape(profile.tested_version)}\b", version):
        yield Row(name, "ok", f"{version} completed a scripted turn ({program})")
    else:
        tested = f"the hook rules are tested against {profile.tested_version}, which the `{name}` extra installs"
        yield Row(name, "note", f"{version} completed a scripted turn ({program}), but {tested}")


def _sandbox(name: str) -> Iterator[Row]:
    from dryrig.sandbox.process import probe_sandbox

    for ability in probe_sandbox():
        yield Row(ability.name, "ok" if ability.works else "note", ability.detail)
