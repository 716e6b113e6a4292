"""`dryrig doctor`: checks that the CLIs, the sandbox and the configuration work."""

from __future__ import annotations

import json
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

import click

from dryrig.cli.console import echo, width
from dryrig.core.errors import DryrigError
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__

_OPTIONAL_PROGRAMS = {"git": "git+ sources", "npm": "npm: sources", "node": "hooks written for Node.js"}
_COLOURS = {"ok": "green", "note": "yellow", "missing": "red"}
_DETAIL_COLUMN = 19


class DoctorRow(NamedTuple):
    """The result of one check. `missing` prevents some kind of run, while `note` only narrows what can be tested."""

    name: str
    status: Literal["ok", "note", "missing"]
    detail: str


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON document.")
def doctor(as_json: bool) -> None:
    """Try each agent CLI and the sandbox, and say how to fix what is missing.

    Each installed CLI runs one scripted turn, which costs nothing. The exit status is 3 if there is no agent CLI, or
    if an installed one, the sandbox or the configuration does not work.

    \b
    Example:
      dryrig doctor
    """
    rows = list(_check_everything())
    if as_json:
        click.echo(json.dumps({"format": 1, "checks": [row._asdict() for row in rows]}))
    else:
        for row in rows:
            _print_row(row)
    sys.exit(3 if any(row.status == "missing" for row in rows) else 0)


def _print_row(row: DoctorRow) -> None:
    from dryrig.reports.terminal import wrapped

    label = click.style(f"{row.status:<8}", fg=_COLOURS[row.status])
    lines = [part for line in printable(row.detail).splitlines() for part in wrapped(line, width() - _DETAIL_COLUMN)]
    echo(f"{label}{printable(row.name):<10} " + ("\n" + " " * _DETAIL_COLUMN).join(lines))


def _check_everything() -> Iterator[DoctorRow]:
    from dryrig.config import find_config
    from dryrig.sandbox.probe import probe_sandbox

    yield DoctorRow("dryrig", "ok", f"{__version__}, on Python {platform.python_version()} ({sys.platform})")
    try:
        yield DoctorRow("config", "ok", str(find_config().file or "no dryrig.toml; the defaults apply"))
    except DryrigError as error:
        yield DoctorRow("config", "missing", str(error))
    yield from _check_clis()
    try:
        for ability in probe_sandbox():
            yield DoctorRow(ability.name, "ok" if ability.works else "note", ability.detail)
    except DryrigError as error:
        yield DoctorRow("sandbox", "missing", str(error))
    for program, purpose in _OPTIONAL_PROGRAMS.items():
        path = shutil.which(program)
        yield DoctorRow(program, "ok" if path else "note", path or f"not on PATH; it is needed only for {purpose}")


def _check_clis() -> Iterator[DoctorRow]:
    """Check every known CLI. One is enough, so another that is not installed is only a note."""
    from dryrig.agents.profile import NotInstalled
    from dryrig.agents.registry import DEFAULT_CLI, known_clis

    rows, absent = {}, {}
    for name in known_clis():
        try:
            rows[name] = _check_cli(name)
        except NotInstalled as error:
            absent[name] = str(error)
            default = ", which is the default" if name == DEFAULT_CLI else ""
            rows[name] = DoctorRow(name, "note", f"{error}. It is needed only for cases with `cli: {name}`{default}")
        except DryrigError as error:
            rows[name] = DoctorRow(name, "missing", str(error))
    if len(absent) == len(rows):
        rows[DEFAULT_CLI] = DoctorRow(DEFAULT_CLI, "missing", absent[DEFAULT_CLI])
    yield from rows.values()


def _check_cli(name: str) -> DoctorRow:
    from dryrig.agents.api import run_agent
    from dryrig.agents.registry import profile_for

    profile = profile_for(name)
    program = profile.find_program()
    # The run has no hook and no call, and the sandbox has its own check.
    trace = run_agent("hello", cli=name, script=["ready"], timeout=60, sandbox=False)
    if trace.output != "ready":
        detail = f"{program} did not return the scripted answer; it said: {shorten(trace.output)}"
        return DoctorRow(name, "missing", detail)
    completed = f"{trace.session.version} completed a scripted turn ({program})"
    if re.match(rf"{re.escape(profile.tested_version)}\b", trace.session.version):
        return DoctorRow(name, "ok", completed)
    tested = f"the hook rules are tested against {profile.tested_version}, which the `{name}` extra installs"
    return DoctorRow(name, "note", f"{completed}, but {tested}")
