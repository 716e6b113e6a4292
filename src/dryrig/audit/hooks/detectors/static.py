"""Faults that a hook's source shows without running it. Most are about input that the hook will not get."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from dryrig.audit.hooks.detectors.unknown_inputs import unknown_fields, unknown_variables
from dryrig.audit.hooks.probes.events import EventFactory
from dryrig.audit.hooks.source.fields import fields_read, reads_stdin
from dryrig.audit.hooks.source.programs import intended_interpreter
from dryrig.audit.hooks.source.scripts import HookSource, SourceFile, settings_variables
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import components, hooks, startup

_DRAINS_STDIN = re.compile(
    r"""^(?:local |export )?\w+="?\$\(\s*(?:cat(?: -)?\s*(?:\)|\|)"""
    r"""|jq(?: +-[a-mo-zA-Z]+)* +(?:'[^']*'|"[^"]*"|\.[\w.]+)"""
    r"""\s*(?:2>\s*/dev/null\s*)?\))|^cat\s*>\s*/dev/null""",
    re.MULTILINE,
)
_EXPECTS_SPACED_JSON = re.compile(
    r"""(?:grep|sed|=~|==|^[ \t]*\*).*?"(\w+)\\?": (?![*?]|\\[?{]|\{0)(?:\\?"|true|false)""", re.MULTILINE
)
_PROGRAM_ON_STDIN = re.compile(
    r"""\b(?:python3?|node|ruby|perl)(?: +-(?: +"?\$\w+"?)*)? *<<-? *["']?(\w+)["']?.*\n(?:(?!\s*\1$).*\n)*?"""
    r""".*(?<!or )(?:sys\.stdin|process\.stdin|readFileSync\(0|STDIN)""",
    re.MULTILINE,
)
_ONLY_EXPORTS = re.compile(
    r"\A\s*+(?:set .*+\s++)?((?:export \w+=[^\n;&|]*+[\s;]*+)++)(?:echo [^\n>$]*+\s*+)*+(?:exit 0\s*+)?\Z"
)
_READS_ARGUMENT = re.compile(r"""^\w+="?\$\{?1\b|^case "?\$1|sys\.argv\[1\]|process\.argv\[2\]""", re.MULTILINE)
_EXITS_WITH_2 = re.compile(r"(?m)^[^#\n]*?(\bexit 2\b|[eE]xit\(2\))")
# By itself, or through a program whose failure it passes on.
_MAY_WRITE_STDERR = (
    r"(?im)>\s*&\s*2|stderr|fd/2|console\.(?:error|warn)|\b(?:logging|warn|abort|die|subprocess|child_process)\b"
    r"|writeSync\(2|^(?!.*(?:grep|\[|test )).*(?:\|\|\s*exit 2|\bif ! )|\$\?"
)


def detect_in_sources(sources: Mapping[EventFactory, HookSource]) -> Iterator[list[Diagnostic]]:
    """Yield the findings of each hook, in order. A script that serves several hooks may read the fields of any."""
    files = {file for source in sources.values() for file in source.files}
    reads = {file: fields_read(file) for file in files}
    for events, source in sources.items():
        findings = [
            *_misspelt_interpreter(source),
            *unknown_variables(events, source),
            *_unexpanded_settings(events, source),
            *_unread_stdin(events, source),
            *_block_without_reason(events, source),
        ]
        for file in source.files:
            if reads[file]:
                served = [other for other, other_source in sources.items() if file in other_source.files]
                findings += unknown_fields(events, served, source, file, reads[file])
        yield findings


def _misspelt_interpreter(source: HookSource) -> Iterator[Diagnostic]:
    """Check the first word of the command line, or the #! line of the script that this word names."""
    word = source.command_line.text.replace('"', "").strip().partition(" ")[0]
    script = next((file for file in source.files[1:] if word.endswith(f"/{os.path.basename(file.file)}")), None)
    program = os.path.basename(script.interpreter if script else word)
    if intended := intended_interpreter(program):
        message = f"the hook never starts: there is no interpreter {program}"
        finding = (script or source.command_line).report(startup.HOOK_NEVER_STARTED, message, 0, f"write {intended}")
        yield finding.replace(severity="error")


def _unexpanded_settings(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    for name, value in settings_variables(events.hook).items():
        file = next((file for file in source.files if name in file.text), None)
        if file and (variable := re.match(r"\$\{?[A-Z][A-Z_]+\}?(?=/)", value)):
            message = (
                f"the hook reads ${name}, whose value in the settings starts with {variable[0]}, which is not expanded"
            )
            fix = "build the path in the hook itself"
            yield file.report(components.UNEXPANDED_VARIABLE, message, file.text.index(name), fix)


def _block_without_reason(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Find a hook that cannot write to stderr, under a CLI that needs the reason for a block there."""
    needs_reason = events.dialect.output.needs_reason and not events.why_never and events.spec.can_object
    if not needs_reason or source.has(_MAY_WRITE_STDERR):
        return
    for file in source.code:
        if match := _EXITS_WITH_2.search(file.text):
            message = "the hook exits with status 2 but writes nothing to stderr, and the CLI ignores such a block"
            yield file.report(hooks.HOOK_BLOCK_IGNORED, message, match.start(1), events.spec.how_to_block)
            return


def _unread_stdin(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    for file in source.files:
        if file.language == "shell":
            yield from _shell_mistakes(events, source, file)
    has_no_arguments = re.search(r"""\.\w+["']?\s*$""", source.command_line.text) and len(source.files) == 2
    if has_no_arguments and (events.is_guard or events.is_review) and not reads_stdin(source):
        script = source.files[1]
        if match := _READS_ARGUMENT.search(script.text):
            message = "the hook reads a command-line argument, but it is given none and never reads stdin"
            yield script.report(hooks.HOOK_INPUT_UNREAD, message, match.start(), "read the event as JSON from stdin")


def _shell_mistakes(events: EventFactory, source: HookSource, file: SourceFile) -> Iterator[Diagnostic]:
    drains = list(_DRAINS_STDIN.finditer(file.text))
    if len(drains) > 1 and not re.search(r"\bexec\s*0?<", file.text):
        message = "the hook reads stdin a second time, when the first read has left nothing"
        yield file.report(hooks.HOOK_INPUT_UNREAD, message, drains[1].start(), "read it once, as in input=$(cat)")
    if match := _PROGRAM_ON_STDIN.search(file.text):
        message = "the hook passes its program as a here-document, which replaces the event on stdin"
        yield file.report(hooks.HOOK_INPUT_UNREAD, message, match.start(), "move the program into a file")
    if len(source.files) > 2:
        return
    if file is source.files[-1] and (match := _ONLY_EXPORTS.match(file.text)):
        message = "the hook exports variables, which end with its own shell and never reach the session"
        fix = "append the export lines to the environment file that the CLI names at the start of a session"
        yield file.report(hooks.HOOK_OUTPUT_IGNORED, message, match.start(1), fix)
    for match in _EXPECTS_SPACED_JSON.finditer(file.text):
        is_field = match[1] in {"command", "file_path", *events.payload_fields}
        accepts_compact = re.search(rf'"{match[1]}\\?":(?! )', file.text)
        if is_field and not accepts_compact and not source.has(r"\bjq\b|python|node"):
            message = f'the hook looks for a space after "{match[1]}":, but the CLI sends JSON with no spaces'
            fix = "parse the JSON, or make the space optional"
            yield file.report(hooks.HOOK_INPUT_UNREAD, message, match.start(1), fix)
