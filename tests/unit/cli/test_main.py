"""The help of every command, and how errors become exit statuses."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

from dryrig.cli.main import main
from support import REPOSITORY

ROOT = click.Context(main, info_name="dryrig")


COMMANDS = {name: main.get_command(ROOT, name) for name in main.list_commands(ROOT)}


def help_of(*words):
    done = CliRunner().invoke(main, [*words, "--help"], prog_name="dryrig")
    assert done.exit_code == 0
    return done.output


def options_of(command):
    return [param for param in command.params if isinstance(param, click.Option) and not param.hidden]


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
    page = (REPOSITORY / "docs/reference/commands.md").read_text()
    section = page.split(f"## dryrig {name}\n")[1].split("\n## ")[0]
    flags = [max(option.opts, key=len) for option in options]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", section)] == []


def test_the_overview_says_in_full_what_each_command_does():
    overview = " ".join(help_of().split())
    for name, command in COMMANDS.items():
        assert f"{name} {command.get_short_help_str(200)}" in overview


def test_a_misspelt_command_gets_a_suggestion():
    done = CliRunner().invoke(main, ["audti"])
    assert done.exit_code == 2
    assert "Did you mean 'audit'?" in done.output


def test_an_internal_error_is_not_reported_as_a_failed_check(monkeypatch):
    monkeypatch.setattr("dryrig.config.find_config", lambda: {}["key"])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.delenv("DRYRIG_TRACEBACK", raising=False)
    done = CliRunner().invoke(main, ["history"])
    assert (done.exit_code, done.stderr.startswith("error: dryrig itself failed: KeyError")) == (3, True)
    assert isinstance(CliRunner().invoke(main, ["history"], env={"DRYRIG_TRACEBACK": "1"}).exception, KeyError)


def test_an_input_that_is_nested_too_deeply_is_an_invalid_input(monkeypatch):
    def recurse():
        recurse()

    monkeypatch.setattr("dryrig.config.find_config", recurse)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = CliRunner().invoke(main, ["history"], env={"DRYRIG_TRACEBACK": ""})
    assert done.exit_code == 2
    assert done.stderr.startswith("error: an input is nested too deeply")
