"""What every command owes its reader: help with a true example, and output that fits a terminal and a pipe."""

import contextlib
import os
import pty
import re
import shlex
import subprocess

import click
import pytest
from click.testing import CliRunner

from dryrig.cli.main import main
from support import REPOSITORY, dryrig_command, write

ROOT = click.Context(main, info_name="dryrig")
COMMANDS = {name: main.get_command(ROOT, name) for name in main.list_commands(ROOT)}
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3[0-8]|9[0-7])[\d;]*m")
CASES = [
    {"id": "passes", "hook": {"command": "exit 0", "event": "Stop"}, "checks": ["allowed"]},
    {"id": "fails", "hook": {"command": """echo '{"additionalContext": "tabs"}'""", "event": "SessionStart"}}
    | {"checks": [{"request_contains": "tabs"}]},
]


def help_of(*words):
    done = CliRunner().invoke(main, [*words, "--help"], prog_name="dryrig")
    assert done.exit_code == 0
    return done.output


def options_of(command):
    return [param for param in command.params if isinstance(param, click.Option)]


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_fits_and_its_examples_parse(name):
    text = help_of(*name.split())
    assert max(map(len, text.splitlines())) <= 80
    examples = re.findall(r"\bdryrig [^;&>\n]*", text.partition("Example:")[2].partition("\n\n")[0])
    assert any(example.startswith(f"dryrig {name}") for example in examples)
    for example in examples:
        _, command, *arguments = shlex.split(example)
        COMMANDS[command].make_context(command, arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_explained_in_help_and_in_the_docs(name):
    options = options_of(COMMANDS[name])
    assert [option.name for option in options if not re.match(r"\w.*\.", option.help or "")] == []
    overview = (REPOSITORY / "docs/commands.md").read_text()
    (row,) = re.findall(rf"^\| \[?`{name}[ `].*", overview, re.M)
    linked = [(REPOSITORY / "docs" / page).read_text() for page in re.findall(r"\(([\w-]+\.md)", row)]
    flags = [max(option.opts, key=len) for option in options]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", "".join([overview, *linked]))] == []


def test_the_overview_says_in_full_what_each_command_does():
    overview = " ".join(help_of().split())
    for name, command in COMMANDS.items():
        assert f"{name} {command.get_short_help_str(200)}" in overview


def test_a_misspelt_command_gets_a_suggestion():
    done = CliRunner().invoke(main, ["audti"])
    assert done.exit_code == 2 and "Did you mean 'audit'?" in done.output


def printed(*words, cwd, terminal, **env):
    """All that the command writes to stdout and stderr."""
    reading, writing = pty.openpty() if terminal else os.pipe()
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), "TERM": "xterm", "COLUMNS": "80", **env}
    chunks = []
    with subprocess.Popen(dryrig_command(*words), cwd=cwd, env=env, stdout=writing, stderr=writing):
        os.close(writing)
        # A terminal ends with an error in place of an empty read.
        with contextlib.suppress(OSError):
            while chunk := os.read(reading, 65536):
                chunks.append(chunk)
    os.close(reading)
    return b"".join(chunks).decode()


def test_colour_and_progress_are_only_for_a_terminal_that_wants_them(tmp_path):
    write(tmp_path, {"a.dryrig.json": CASES})
    assert COLOUR.search(printed("run", cwd=tmp_path, terminal=True))

    piped = printed("run", "--resume", "latest", cwd=tmp_path, terminal=False)
    assert len(list((tmp_path / ".dryrig/runs").glob("*/run.json"))) == 1
    assert "1 passed, 1 failed" in piped and not re.search(r"[\x1b\r]", piped)

    plain = printed("run", cwd=tmp_path, terminal=True, NO_COLOR="1")
    assert "1 passed, 1 failed" in plain and not COLOUR.search(plain)
    assert max(map(len, re.sub(r"\x1b\[[\d;?]*\w", "", plain).splitlines())) <= 80
