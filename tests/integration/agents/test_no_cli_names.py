"""What is true of one CLI lives in agents/ and models/."""

import ast
import re

from dryrig.agents.registry import CLIS
from support import REPOSITORY

SOURCE = REPOSITORY / "src"
NAME = re.compile("|".join(CLIS), re.IGNORECASE)


def names_in(code):
    """Each line that names a CLI, less the examples in a command's help."""
    commands = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.FunctionDef))
    helps = [
        node.body[0]
        for node in commands
        if ast.get_docstring(node) and any("command(" in ast.unparse(one) for one in node.decorator_list)
    ]
    in_help = {number for text in helps for number in range(text.lineno, text.end_lineno + 1)}
    return [
        number
        for number, line in enumerate(code.splitlines(), 1)
        if NAME.search(line) and not (number in in_help and line.lstrip().startswith("dryrig "))
    ]


def test_no_other_package_knows_a_cli_by_name():
    own = [SOURCE / "dryrig/agents", SOURCE / "dryrig/models"]
    files = [path for path in SOURCE.rglob("*.py") if not any(map(path.is_relative_to, own))]
    texts = {path: text for path in files if NAME.search(text := path.read_text())}
    assert len(files) > 100
    assert [f"{path.relative_to(SOURCE)}:{line}" for path, text in texts.items() for line in names_in(text)] == []


def test_the_search_finds_a_name():
    code = '@click.command()\ndef a():\n    """\n    dryrig a --cli codex\n    """\n    return "Claude Code"\n'
    assert names_in(code) == [6]
