"""The `dryrig` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from typing import Any

import click

from dryrig.cli.console import guard_streams, say
from dryrig.core.errors import DryrigError, InvalidInput, nearest
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__

INTERRUPTED = 130
# Each stands in the module of its name, as `command` or under that name.
_JOBS = {
    "Test": ("audit", "run", "eval"),
    "Set up": ("demo", "init", "doctor", "schema"),
    "Saved runs": ("history", "compare", "rescore", "merge", "publish", "serve"),
    "Fixtures": ("capture", "sync"),
}
_COMMANDS = tuple(name for names in _JOBS.values() for name in names)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"dryrig.cli.{cmd_name}")
        command: click.Command = getattr(module, "command", None) or getattr(module, cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing and (meant := nearest(args[0], _COMMANDS)):
            raise click.UsageError(f"No such command {args[0]!r}. Did you mean {meant!r}?", ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _JOBS.items():
            found = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(job):
                formatter.write_dl([(f"{name:7}", one.get_short_help_str(200)) for name, one in found if one])

    def main(self, *args: Any, **options: Any) -> Any:
        _restart_in_utf8()
        guard_streams()
        try:
            try:
                return super().main(*args, **options)
            finally:
                sys.stdout.flush()
        except (click.ClickException, click.Abort):
            raise
        except Exception as error:
            from dryrig.core.redaction import Redactor

            if not isinstance(error, DryrigError) and os.environ.get("DRYRIG_TRACEBACK"):
                raise
            say(f"{click.style('error:', fg='red', bold=True)} {printable(Redactor().text(_cause(error)))}", err=True)
            sys.exit(2 if isinstance(error, InvalidInput) else 3)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


def _restart_in_utf8() -> None:
    """Under an ASCII locale Python cannot pass on an accent in a path or a command, which the agent CLIs can."""
    is_the_program = f"/{sys.argv[0]}".endswith(("/dryrig", "/dryrig/__main__.py"))
    if is_the_program and sys.getfilesystemencoding() == "ascii" and "-X" not in sys.orig_argv:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _cause(error: Exception) -> str:
    if isinstance(error, DryrigError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, FileNotFoundError) and not _has_current_folder():
        return "the current folder no longer exists; change to one that does"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"dryrig itself failed: {type(error).__name__}: {shorten(str(error))}; DRYRIG_TRACEBACK=1 shows where"


def _has_current_folder() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="dryrig")
def main() -> None:
    """Test an agent's hooks, skills and plugins, and LLM pipelines.

    \b
    Example:
      dryrig demo
      dryrig audit my-plugin
      dryrig init && dryrig run
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch

    Exit status: 0 all passed; 1 a check failed; 2 bad usage or an invalid file; 3 nothing failed, but something could
    not run or is undecided.
    """
    # A CI job that is cancelled ends as cleanly as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
