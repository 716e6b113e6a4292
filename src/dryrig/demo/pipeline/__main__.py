"""`python -m dryrig.demo.pipeline`, which serves the example pipeline."""

from __future__ import annotations

import contextlib
import shlex
import threading

import click

from dryrig.core.errors import DryrigError
from dryrig.demo.pipeline import FAULTS, FIXTURES, serve

_FAULT_LIST = "\n".join(f"  {name:<17}{fault.effect}" for name, fault in FAULTS.items())


@click.command(epilog=f"\b\nFaults:\n{_FAULT_LIST}")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Use this port, not a free one.")
@click.option("--fault", "faults", multiple=True, metavar="NAME", help="Switch on a fault. May be repeated.")
def main(port: int, faults: tuple[str, ...]) -> None:
    """Serve the example pipeline on 127.0.0.1 until Ctrl-C, and print the dryrig.toml for it."""
    try:
        with contextlib.suppress(KeyboardInterrupt), serve(faults, port=port) as example:
            click.echo(example.config)
            click.echo(f"Save that as dryrig.toml, then: dryrig run {shlex.quote(str(FIXTURES))}", err=True)
            threading.Event().wait()
    except DryrigError as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main(prog_name="python -m dryrig.demo.pipeline")
