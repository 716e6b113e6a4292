"""`dryrig demo`."""

from __future__ import annotations

import shlex
import shutil
import sys
from pathlib import Path

import click

from dryrig.cli.console import echo, width


@click.command()
def demo() -> None:
    """Audit, test and diff bundled plugins, and replay a bundled pipeline.

    Each has a deliberate bug, which dryrig should catch. The demo needs no API key or network. It leaves out the steps
    that need the sandbox or Claude Code if either is missing, and says so. It exits with 0 if every verdict is as
    expected, and 1 if not.

    \b
    Example:
      dryrig demo
    """
    from dryrig.demo.steps import Demo
    from dryrig.files.documents import display_path

    if not Demo(echo, min(width(), 80)).run():
        echo(["", click.style("A verdict is not the expected one. Run `dryrig doctor`.", fg="red", bold=True)])
        sys.exit(1)
    echo(
        [
            "",
            click.style(
                "As expected: dryrig caught the planted bug in every step that has one.", fg="green", bold=True
            ),
        ]
    )
    activate = Path(sys.prefix, "bin/activate")
    if not shutil.which("dryrig") and activate.exists():
        echo(f"To put dryrig on PATH: . {shlex.quote(display_path(activate))}")
    echo("Next, in your own plugin's folder: dryrig audit, and dryrig diff HEAD~1")
    echo("To try the pipeline's other faults: python -m dryrig.demo.pipeline --help")
