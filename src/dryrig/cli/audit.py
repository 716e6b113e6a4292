"""The `dryrig audit` command."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import click

from dryrig.cli.common_options import budget_option, runs_at_once_option, seed_option
from dryrig.cli.console import echo, warn, width


@click.command()
@click.argument("source", default=".")
@click.option("--static", is_flag=True, help="Only read the files. Needs neither bubblewrap nor the agent's CLI.")
@click.option(
    "--cli",
    metavar="NAME[,NAME]",
    help="The agent CLI to audit for: claude (the default) or codex. With both, also report what works in only one.",
)
@click.option(
    "--strict", is_flag=True, help="Exit with 1 on a warning too, and with 3 if a component was not exercised."
)
@click.option("--fix", is_flag=True, help="Apply the fixes that are mechanical, each only if a rerun verifies it.")
@click.option("--dry-run", is_flag=True, help="With --fix, change nothing and print a patch for `git apply`.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE[:PATH]",
    help="Leave out findings with this code, everywhere or under a path or glob. May be repeated.",
)
@click.option("-v", "--verbose", is_flag=True, help="List every component and finding, with the evidence of notes.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
@click.option(
    "--sarif",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Write SARIF 2.1.0 to this file, or with - to stdout.",
)
@click.option("--github", is_flag=True, help="Also print errors and warnings as annotations for GitHub Actions.")
@click.option(
    "--write-cases",
    is_flag=False,
    flag_value="tests",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="[DIR]",
    help="Pin what the plugin does as test cases in DIR, or update and extend those that are there.  [default: tests]",
)
@click.option(
    "--plugin",
    "only",
    multiple=True,
    metavar="NAME",
    help="Audit only the plugins of a marketplace that match this name or glob. May be repeated.",
)
@click.option(
    "--fetch",
    is_flag=True,
    help="Also audit a marketplace's remote plugins, if a commit or an exact npm version pins them.",
)
@budget_option
@seed_option
@runs_at_once_option
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Run the audited code without the sandbox, with your files and network. Only for code that you trust.",
)
def audit(
    source: str,
    static: bool,
    cli: str | None,
    strict: bool,
    fix: bool,
    dry_run: bool,
    ignore: tuple[str, ...],
    verbose: bool,
    as_json: bool,
    sarif: Path | None,
    github: bool,
    write_cases: Path | None,
    no_sandbox: bool,
    budget: float | None,
    **options: Any,
) -> None:
    """Find what is silently broken in a plugin, project or marketplace.

    SOURCE is a folder (by default this one), npm:NAME@VERSION or git+URL@COMMIT. No test and no key is needed.

    \b
    Example:
      dryrig audit my-plugin
      dryrig audit my-plugin --fix
      dryrig audit my-plugin --cli claude,codex
      dryrig audit . --strict --sarif audit.sarif

    Exit status: 0 no error; 1 an error; 2 bad usage; 3 undecided, as when a guard cannot start here;
    130 interrupted, after printing a partial report.
    """
    # Imported here to keep `--help` fast.
    from dryrig.agents.registry import DEFAULT_CLI
    from dryrig.audit import api
    from dryrig.audit.progress import AuditInterrupted
    from dryrig.config import find_config
    from dryrig.core.text import printable
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing
    from dryrig.reports.audit.formats import audit_json, audit_sarif, github_annotations
    from dryrig.reports.audit.progress import audit_progress
    from dryrig.reports.audit.terminal import audit_report

    prints_sarif = str(sarif) == "-"
    if as_json and prints_sarif:
        raise click.UsageError("--json and --sarif - would both print to stdout; give --sarif a file")
    if static and write_cases:
        raise click.UsageError("--static runs nothing for --write-cases to pin; without a sandbox, use `dryrig init`")
    if dry_run and not fix:
        raise click.UsageError("--dry-run shows what --fix would change; give both")
    if fix and write_cases:
        raise click.UsageError("run --fix first, and --write-cases on its result")
    if dry_run and prints_sarif:
        raise click.UsageError("--dry-run and --sarif - would both print to stdout; give --sarif a file")
    settings = find_config().settings.audit
    options |= {
        "static": static,
        "ignore": [*settings.ignore, *(code for listed in ignore for code in listed.split(","))],
        "cli": DEFAULT_CLI if cli is None else cli,
        "sandbox": False if no_sandbox else "auto",
        "budget": settings.budget if budget is None else budget,
    }
    try:
        # A static audit's report comes at once.
        with contextlib.nullcontext(lambda event: None) if static else audit_progress() as show:
            if fix:
                from dryrig.audit.fixes.api import audit_and_fix

                result = audit_and_fix(source, dry_run=dry_run, on_event=show, on_warning=warn, **options)
            else:
                result = api.audit(source, for_cases=bool(write_cases), on_event=show, on_warning=warn, **options)
    except AuditInterrupted as interruption:
        result, write_cases = interruption.partial, None

    machine_readable = as_json or prints_sarif or dry_run
    if as_json or prints_sarif:
        document = audit_json if as_json else audit_sarif
        click.echo(json.dumps(document(result, strict=strict), indent=2))
    else:
        report = audit_report(result, width() if sys.stdout.isatty() else 80, verbose=verbose, strict=strict)
        echo(report, err=dry_run)
        if result.fixes and (patch := result.fixes.patch):
            click.echo((printable(patch) if sys.stdout.isatty() else patch).encode(), nl=False)
    if github and (annotations := list(github_annotations(result, strict=strict))):
        echo(annotations, err=machine_readable)
    if sarif and not prints_sarif:
        with writing(sarif):
            sarif.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(sarif, json.dumps(audit_sarif(result, strict=strict), indent=2).encode())
        echo(printable(f"Wrote {display_path(sarif)}"), err=machine_readable)
    is_refused = False
    if write_cases:
        from dryrig.audit.saved_cases import save_cases
        from dryrig.reports.pins import pin_report

        saved = None
        for saved in save_cases(result, write_cases, warn):
            echo(pin_report(saved), err=machine_readable)
            is_refused |= saved.is_refused
        if not saved:
            warn("no cases were written, since the audit saw nothing that a case could repeat")
    sys.exit(result.exit_status(strict=strict) or int(is_refused))
