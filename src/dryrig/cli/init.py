"""`dryrig init`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryrig.cli.console import echo, warn
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import count, printable

if TYPE_CHECKING:
    from dryrig.pins.api import PinResult
    from dryrig.sandbox.policy import SandboxMode

_EXAMPLE = {
    "id": "example-guard-blocks",
    "hook": {
        "command": "if grep -q 'push -f'; then echo 'no force pushes' >&2; exit 2; fi",
        "event": {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push -f"}},
    },
    "checks": ["blocked", {"request_contains": "no force pushes"}],
}


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--trust", is_flag=True, help="Also write a dryrig.toml that lets this folder's code run without the sandbox."
)
@click.option(
    "--cli",
    metavar="NAME[,NAME]",
    help="The agent CLIs to run the cases under. FOLDER is loaded as the first one would load it.  [default: claude]",
)
def init(folder: Path, trust: bool, cli: str | None) -> None:
    """Write the first cases for the plugin or project in FOLDER.

    This is `dryrig audit --write-cases` without the report, and writes tests/starter.dryrig.yaml. FOLDER defaults to
    the current folder. Nothing is overwritten. Where there is no sandbox, nothing is run without --trust, and the
    cases of hooks only check that the CLI reads their answers.

    \b
    Example:
      dryrig init && dryrig run
    """
    from dryrig.agents.loader.api import load_plugin
    from dryrig.agents.registry import DEFAULT_CLI, profile_for
    from dryrig.config import find_config
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing
    from dryrig.pins.api import cases_text
    from dryrig.reports.pins import pin_report

    target = folder / "tests" / "starter.dryrig.yaml"
    if os.path.lexists(target):
        advice = "`dryrig audit --write-cases` updates and extends the cases that dryrig wrote"
        raise InvalidInput(f"already exists; {advice}", Place(display_path(target)))
    config_file = find_config(folder).file
    if trust and config_file and config_file.parent == folder.absolute():
        raise InvalidInput(
            'already exists; add `trusted = ["."]` to its [sandbox] table', Place(display_path(config_file))
        )
    names = list(dict.fromkeys(profile_for(name.strip()).name for name in (cli or DEFAULT_CLI).split(",")))
    if (plugin := load_plugin(folder, cli=names[0])).rejected:
        raise InvalidInput("\n".join(["the plugin does not load, so there is nothing to test yet:", *plugin.faults]))
    for fault in plugin.faults:
        warn(fault)
    results = _pin(folder, target, names, trust)
    for result in results:
        echo(pin_report(result))
    if not results:
        with writing(target):
            target.parent.mkdir(exist_ok=True)
        write_atomically(target, cases_text([_EXAMPLE]).encode())
        echo(printable(f"Wrote an example to {display_path(target)}"))
    if trust:
        write_atomically(
            folder / "dryrig.toml",
            b'[sandbox]\n# This folder is our own code, so it runs without the sandbox.\ntrusted = ["."]\n',
        )
        echo(printable(f"Wrote {display_path(folder / 'dryrig.toml')}"))
    echo("Run them with `dryrig run`, or with pytest.")


def _pin(folder: Path, target: Path, clis: list[str], trust: bool) -> list[PinResult]:
    from dryrig.agents.loader.api import load_plugin
    from dryrig.audit.api import audit
    from dryrig.audit.saved_cases import save_cases, usable
    from dryrig.pins.api import unrun_drafts, write_cases
    from dryrig.reports.audit.progress import audit_progress
    from dryrig.runner.inputs.reader import installed_version
    from dryrig.sandbox.bubblewrap import SandboxUnavailable
    from dryrig.sandbox.probe import probe_sandbox

    sandbox: SandboxMode = "auto"
    try:
        probe_sandbox()
    except SandboxUnavailable:
        sandbox = False
    if sandbox or trust:
        with audit_progress() as show:
            result = audit(folder, for_cases=True, sandbox=sandbox, cli=",".join(clis), on_event=show, on_warning=warn)
        if errors := [finding for finding in result.findings if finding.severity == "error"]:
            warn(f"`dryrig audit` reports {count(len(errors), 'error')}; a case for one fails until it is fixed")
        for plugin, name in ((plugin, name) for plugin in result.plugins for name in clis):
            if isinstance(plugin.source, Path) and not installed_version(name):
                # The CLI is needed to run these cases, but not to write them.
                unrun = {draft.subject: draft for draft in unrun_drafts(load_plugin(plugin.source, cli=name))}
                plugin.drafts = [
                    replace(unrun[one.subject], cli=one.cli) if one.target == "agent" and one.cli in ("", name) else one
                    for one in plugin.drafts
                ]
        return list(save_cases(result, target.parent, warn, target.name))
    warn("there is no sandbox, so nothing was run; `dryrig audit --no-sandbox --write-cases` pins what your hooks do")
    drafts = [
        replace(draft, cli=name if clis[1:] else "")
        for name in clis
        for draft in usable(unrun_drafts(load_plugin(folder, cli=name)), warn)
    ]
    return [write_cases(drafts, folder, target, sandboxed=True)] if drafts else []
