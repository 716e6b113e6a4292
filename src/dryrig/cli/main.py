"""The `dryrig` command group. A subcommand imports what it needs only when it runs, so that `--help` is fast."""

from __future__ import annotations

import gc
import importlib
import keyword
import os
import signal
import sys
from typing import Any

import click

from dryrig.cli.console import echo, guard_streams
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import printable, shorten
from dryrig.core.typos import nearest
from dryrig.core.version import __version__

INTERRUPTED = 130
# The sections of `--help`. Each command is in the module of its name, under that name or as `command`.
_SECTIONS = {
    "Test": ("audit", "diff", "run", "mutate", "eval"),
    "Set up": ("demo", "init", "deps", "import", "doctor", "schema"),
    "Saved runs": ("show", "history", "compare", "rescore", "merge", "publish", "serve"),
    "Fixtures": ("capture", "sync"),
}
_COMMANDS = tuple(name for names in _SECTIONS.values() for name in names)


class _LazyGroup(click.Group):
    """A group that imports commands on demand, and turns every error into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing and (guess := nearest(args[0], _COMMANDS)):
            raise click.UsageError(f"No such command {args[0]!r}. Did you mean {guess!r}?", ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:7}", _load_command(name).get_short_help_str(200)) for name in names])

    def main(self, *args: Any, **options: Any) -> Any:
        guard_streams()
        # Most of what a command allocates lasts until it ends, so frequent collections find little.
        gc.set_threshold(20_000)
        try:
            try:
                return super().main(*args, **options)
            finally:
                sys.stdout.flush()
        except (click.ClickException, click.Abort):
            raise
        except Exception as error:
            from dryrig.core.secrets.redactor import Redactor

            if not isinstance(error, DryrigError) and os.environ.get("DRYRIG_TRACEBACK"):
                raise
            message = printable(Redactor().text(_describe_error(error)))
            echo(f"{click.style('error:', fg='red', bold=True)} {message}", err=True)
            sys.exit(2 if isinstance(error, InvalidInput | RecursionError) else 3)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


def _load_command(name: str) -> click.Command:
    module = importlib.import_module(f"dryrig.cli.{name}_" if keyword.iskeyword(name) else f"dryrig.cli.{name}")
    command: click.Command = getattr(module, "command", None) or getattr(module, name)
    return command


def _describe_error(error: Exception) -> str:
    if isinstance(error, DryrigError):
        return str(error)
    if isinstance(error, RecursionError):
        return "an input is nested too deeply; DRYRIG_TRACEBACK=1 shows where it was being read"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, FileNotFoundError) and not _current_folder_exists():
        return "the current folder no longer exists; change to one that does"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"dryrig itself failed: {type(error).__name__}: {shorten(str(error))}; DRYRIG_TRACEBACK=1 shows where"


def _current_folder_exists() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dryrig")
def main() -> None:
    """Test an agent's hooks, skills and plugins, and LLM pipelines.

    Wherever a command takes a run, give its folder, the folder's name or the start of it, `latest`, or `latest~N` for
    the Nth run before that. With --json, stdout is one JSON document; progress always goes to stderr. In a pipe, output
    has no colour and lines are not wrapped. Set DRYRIG_TRACEBACK=1 to see the traceback of an internal error.

    \b
    Example:
      dryrig demo
      dryrig audit my-plugin
      dryrig init && dryrig run
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch

    \b
    Exit status:
      0    everything passed
      1    a check failed, or the audit found an error
      2    bad usage, an invalid file, or no cases; nothing was run
      3    nothing failed, but something could not run or is undecided
      130  interrupted; finished trials are saved
    """
    # Treat a cancelled CI job like Ctrl-C, so that it ends as cleanly.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
