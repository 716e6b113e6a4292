"""Checks for text that relies on preprocessing. Codex gives the model a skill's file unchanged."""

import os
import re

from dryrig.agents.components import ComponentText, without_code
from dryrig.core.text import shorten
from dryrig.rules import components, portability

_VARIABLE = re.compile(r'\$\{?((?:CLAUDE_)?PLUGIN_ROOT|CLAUDE_SKILL_DIR)\}?"?/([\w./-]*\w)')
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`")


def check_variables(file: ComponentText) -> None:
    """Report the first path to a file of the plugin that starts with a variable."""
    home = file.component.path.parent
    for found in _VARIABLE.finditer(file.text, _start_of_body(file)):
        variable = found[1]
        target = (file.review.root if variable.endswith("PLUGIN_ROOT") else home) / found[2]
        if os.path.isfile(target) and not re.search(rf"{variable}(=|:-)", file.text):
            message = f"{file.subject} has ${{{variable}}}, which Codex neither expands nor sets in the model's shell"
            fix = f"write {shorten(os.path.relpath(target, home), 120)}, relative to the skill's own file"
            file.report(components.UNEXPANDED_VARIABLE, message, found.start(), fix=fix)
            return


def check_inline_commands(file: ComponentText) -> None:
    """Report the first inline `!` command."""
    if found := _INLINE_COMMAND.search(without_code(file.text), _start_of_body(file)):
        message = f"{file.subject} has the inline command {shorten(found[0], 80)}, which Codex does not run"
        file.report(portability.UNSUPPORTED, message, found.start(), fix="ask the model to run it")


def check_arguments(file: ComponentText) -> None:
    """Note the first placeholder for arguments. The model still has the prompt, and may match the two up."""
    if found := re.compile(r"(?<!\\)\$ARGUMENTS\b").search(file.text, _start_of_body(file)):
        message = f"{file.subject} has $ARGUMENTS, which Codex does not fill in"
        file.report(components.UNEXPANDED_VARIABLE, message, found.start(), severity="note", fix="refer to the prompt")


def _start_of_body(file: ComponentText) -> int:
    return max(file.text.find(file.component.body[:200]), 0)
