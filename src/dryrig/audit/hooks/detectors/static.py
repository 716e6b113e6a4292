"""Faults that a hook's source shows without running it. Most are about input that the hook will not get.

A finding about an unknown field or variable has the `name` that is read and the `intended` field in its data.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import CLIS, profile_for
from dryrig.audit.hooks.names import hook_names
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.static_analysis.fields import FieldPath, fields_read, mentions_key, reads_stdin
from dryrig.audit.hooks.static_analysis.programs import intended_interpreter
from dryrig.audit.hooks.static_analysis.scripts import HookSource, SourceFile, settings_variables
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.explore.events import EventFactory
from dryrig.explore.names import intended_name
from dryrig.explore.runner import Runner
from dryrig.explore.sources import Sources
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
    r"""\b(?:python3?|node|ruby|perl)(?: +-(?: +"?\$\w+"?)*)? *<<-? *["']?(\w++)["']?.*\n(?:(?!\s*\1$).*\n)*?"""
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

_VARIABLE = re.compile(
    r"""(?<!\\)\$\{?([A-Z][A-Z_]+)\b|(?:environ(?:\.get\(|\[)|getenv\(|\benv[.\[]|\$?ENV[{\[])\s*["']?([A-Z][A-Z_]+)\b"""
)
# For the value of each folder variable, the names that it is mistaken for, without the CLI's prefix.
_MISTAKEN_FOLDERS = {
    "{plugin_root}": r"PLUGINS?_(ROOT|DIR|PATH|HOME)",
    "{project}": r"(PROJECT|WORKSPACE|WORKING)_(ROOT|DIR|PATH)",
}
# What replaces a variable that only another CLI sets, by its value.
_REPLACEMENTS = {"{project}": "$PWD", "{session}": "session_id"}
# A shared library often reads these for a label, in code that the hook may never call.
_INCIDENTAL_FIELDS = ("session_id", "cwd", "hook_event_name", "transcript_path", "source", "agent_type")
_EDIT_KEYS = ("file_path", "content", "new_string", "old_string", "edits")


class Misreading(NamedTuple):
    """A way to miss the event that both the source and an instrumented run can show."""

    cause: str
    message: str
    fix: str

    def at(self, place: Place, key: str = "") -> Diagnostic:
        return hooks.HOOK_INPUT_UNREAD.report(self.message.format(key), place, fix=self.fix, cause=self.cause)

    def in_source(self, file: SourceFile, offset: int, key: str = "") -> Diagnostic:
        return file.report(hooks.HOOK_INPUT_UNREAD, self.message.format(key), offset, self.fix, cause=self.cause)


READS_TWICE = Misreading(
    "twice",
    "the hook reads stdin a second time, when the first read has left nothing",
    "read it once, as in input=$(cat)",
)
REPLACED_STDIN = Misreading(
    "here-document",
    "the hook passes its program as a here-document, which replaces the event on stdin",
    "move the program into a file",
)
SPACED_JSON = Misreading(
    "space",
    'the hook looks for a space after "{}":, but the CLI sends JSON with no spaces',
    "parse the JSON, or make the space optional",
)


def read_hooks(plugin: Plugin, *, sandboxed: bool) -> list[HookRecord]:
    """Return a record for each hook, with its source and its static findings. Nothing is run."""
    sources = Sources(plugin.root)
    named = zip(hook_names(plugin.hooks), plugin.hooks, strict=True)
    records = [HookRecord(name, Runner(plugin, hook, sources, sandboxed=sandboxed)) for name, hook in named]
    commands = [record for record in records if record.hook.kind == "command"]
    files = {file.text: file for record in commands for file in record.source.files}
    reads = {text: fields_read(file) for text, file in files.items()}
    detectors = (
        _misspelt_interpreter,
        _unquoted_project,
        unknown_variables,
        _unexpanded_settings,
        _unread_stdin,
        _block_without_reason,
    )
    for record in commands:
        findings = [finding for detect in detectors for finding in detect(record.events, record.source)]
        for file in record.source.files:
            if reads[file.text]:
                # A script that serves several hooks may read the fields of any.
                served = [
                    other.events for other in commands if any(file.text == own.text for own in other.source.files)
                ]
                served = [events for events in served if events.hook.event in events.dialect.events]
                findings += _unknown_fields(record, served, file, reads[file.text])
        record.static_findings = [finding.replace(component=record.name) for finding in findings]
    return records


def _misspelt_interpreter(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Check the first word of the command line, or the #! line of the script that this word names."""
    word = source.command_line.text.replace('"', "").strip().partition(" ")[0]
    script = next((file for file in source.files[1:] if word.endswith(f"/{os.path.basename(file.file)}")), None)
    program = os.path.basename(script.interpreter if script else word)
    if intended := intended_interpreter(program):
        message = f"the hook never starts: there is no interpreter {program}"
        finding = (script or source.command_line).report(startup.HOOK_NEVER_STARTED, message, 0, f"write {intended}")
        yield finding.replace(severity="error").fixed_by(program, intended)


def _unquoted_project(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Find a script that is started by a path with the project's variable outside quotes."""
    match = re.match(r"(?:[\w.-]+ +)*(\$\{?(\w+)\}?)/", events.hook.command) if events.hook.args is None else None
    if match and events.dialect.launch.variables.get(match[2]) == "{project}":
        message = f"the hook breaks if a folder above it has a space in its name: ${match[2]} is not in quotes"
        finding = source.command_line.report(startup.HOOK_PATH_SPACE, message, 0, "put it in double quotes")
        yield finding.replace(data={"shared": match[2]}).fixed_by(match[1], f'"{match[1]}"')


def _unexpanded_settings(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    for name, value in settings_variables(events.hook).items():
        file = next((file for file in source.files if name in file.text), None)
        if file and (variable := re.match(r"\$\{?[A-Z][A-Z_]+\}?(?=/)", value)):
            message = f"the hook reads ${name}, whose value in the settings starts with an unexpanded {variable[0]}"
            fix = "build the path in the hook itself"
            yield file.report(components.UNEXPANDED_VARIABLE, message, file.text.index(name), fix)


def _block_without_reason(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Find a hook that cannot write to stderr, under a CLI that needs the reason for a block there."""
    needs_reason = events.dialect.output.needs_reason and not events.why_never and events.spec.can_object
    if not needs_reason or source.has(_MAY_WRITE_STDERR):
        return
    for file in source.files:
        if match := _EXITS_WITH_2.search(file.text):
            message = "the hook exits with status 2 but writes nothing to stderr, and the CLI ignores such a block"
            yield file.report(hooks.HOOK_BLOCK_IGNORED, message, match.start(1), events.spec.how_to_block)
            return


def _unread_stdin(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    for file in source.files:
        if file.is_shell:
            yield from _shell_mistakes(events, source, file)
    has_no_arguments = re.search(r"""\.\w+["']?\s*$""", source.command_line.text) and len(source.files) == 2
    if has_no_arguments and (events.is_guard or events.is_review) and not reads_stdin(source):
        script = source.files[1]
        if match := _READS_ARGUMENT.search(script.text):
            message = "the hook reads a command-line argument, but it is given none and never reads stdin"
            yield script.report(hooks.HOOK_INPUT_UNREAD, message, match.start(), "read the event as JSON from stdin")


def _shell_mistakes(events: EventFactory, source: HookSource, file: SourceFile) -> Iterator[Diagnostic]:
    drains = list(_DRAINS_STDIN.finditer(file.text))
    again = next((match for match in drains[1:] if not match[0].startswith("cat")), None)
    if again and not re.search(r"\bexec\s*0?<", file.text):
        yield READS_TWICE.in_source(file, again.start())
    if match := _PROGRAM_ON_STDIN.search(file.text):
        yield REPLACED_STDIN.in_source(file, match.start())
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
            yield SPACED_JSON.in_source(file, match.start(1), match[1])


def _unknown_fields(
    record: HookRecord, served: list[EventFactory], file: SourceFile, reads: Mapping[FieldPath, int]
) -> Iterator[Diagnostic]:
    """Yield a finding for each field that `file` reads and that no event of the hooks that it serves has."""
    hook, source, patch = record.hook, record.source, record.events.dialect.tools.patch

    def report(name: str, offset: int, fix: str, **data: str) -> Diagnostic:
        message = f"the hook reads the field {name}, which its {hook.event} events do not have"
        if "." in name and hook.matcher:
            message += f" with the matcher {hook.matcher}"
        return file.report(hooks.HOOK_UNKNOWN_FIELD, message, offset, fix, name=name, **data)

    seen = set()
    for path, intended in _misread_paths(served, reads, source.text):
        name = ".".join(path) if path[0] == "tool_input" else path[0]
        if name not in seen:
            seen.add(name)
            yield report(name, reads[path], _read_instead(intended), intended=intended)
    path = next((path for path in reads if path[0] == "tool_input" and path[-1] in _EDIT_KEYS), ())
    if path and patch and any(other.gets_patches and other.fires_on({"tool_name": patch.name}) for other in served):
        parses_patch = source.has(rf"""{patch.name}|{patch.syntax}|["'.{{,] ?{patch.key}\b""")
        if not parses_patch:
            yield report(".".join(path), reads[path], patch.advice, intended=f"tool_input.{patch.key}", cause="patch")


def unknown_variables(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Yield a finding for each variable that the hook expects from its CLI, and has no fallback for."""
    seen = set(settings_variables(events.hook))
    for file in source.files:
        for match in _VARIABLE.finditer(file.text):
            name = match[1] or match[2]
            if name in seen or (match[1] and not file.is_shell):
                continue
            seen.add(name)
            if not (advice := _advice_for_variable(events, name)):
                continue
            intended, fix = advice
            if not _sets_variable(source, name) and not _has_fallback(source, file, name, intended):
                message = f"the hook reads ${name}, which the CLI does not set for a {events.hook.event} hook"
                data = {"name": name, "intended": intended} | ({"shared": name} if file.declared_on else {})
                yield file.report(hooks.HOOK_UNKNOWN_VARIABLE, message, match.start(), fix, **data)


def _read_instead(intended: str) -> str:
    return f"read {intended} from the JSON on stdin" if intended else "move the hook to an event that has it"


def _misread_paths(
    served: Sequence[EventFactory], reads: Mapping[FieldPath, int], text: str
) -> Iterator[tuple[FieldPath, str]]:
    """Yield each wrong path with the intended one, or with "" if the event has no such data.

    A wrong name beside the right one is a fallback, and one that resembles no field is taken to be optional.
    """
    fields = {name for events in served for name in events.payload_fields}
    own_fields = {name for events in served for name in events.dialect.own_fields(events.hook.event)}
    meaningful = own_fields | {"session_id", "transcript_path", "hook_event_name"}
    keys, are_all_keys = _input_keys(served)

    def mentions_any(names: set[str]) -> bool:
        return any(mentions_key(text, name) for name in names)

    for path in reads:
        if path[0] == "tool_input" and "tool_input" in fields and len(path) > 1 and path[1] not in keys:
            key = intended_name(path[1], keys)
            if not key and are_all_keys and not mentions_any(keys):
                key = _most_likely(keys, served)
            if key and not mentions_any({key, *(other for other in keys if intended_name(path[1], [other]))}):
                yield path, f"tool_input.{key}"
        elif path[0] in fields:
            continue
        elif field := intended_name(path[0], meaningful):
            if not mentions_key(text, field):
                yield path, field
        elif key := intended_name(path[0], keys):
            if not mentions_key(text, "tool_input"):
                yield path, f"tool_input.{key}"
        elif own_fields and not mentions_any(fields):
            yield path, intended_name(path[0], own_fields, loosely=True) or _most_likely(own_fields, served)
        elif "tool_response" in fields and intended_name(path[0], ["tool_response"], loosely=True):
            if not mentions_key(text, "tool_response"):
                yield path, "tool_response"
        elif path[0] == "tool_response" and "tool_input" in fields and not mentions_any(own_fields & {"error"}):
            yield path, ""


def _most_likely(names: set[str], served: Sequence[EventFactory]) -> str:
    """Return the one of `names` that holds what an event is about."""
    targets = [spec.target_key for spec in served[0].dialect.tools.specs.values()]
    main = [*(events.spec.text_field for events in served), "tool_input", *targets]
    return next((name for name in main if name in names), min(names))


def _input_keys(served: Sequence[EventFactory]) -> tuple[set[str], bool]:
    """Return the input keys of the known tools that the hooks fire for, and whether they fire for no other tool."""
    keys: set[str] = set()
    only_known_tools = True
    for events in served:
        if not events.spec.about_tool:
            continue
        hook, dialect, tools = events.hook, events.dialect, events.dialect.tools
        # Variants of the edit tool have the same keys.
        names = re.split(r"[|,]", hook.matcher or "")
        only_known_tools &= all(name in tools.specs or name.endswith("Edit") for name in names)
        for name, spec in tools.specs.items():
            native_name, native_input = tools.native_call(name)
            if matching.matches(dialect, hook.event, hook.matcher, native_name):
                keys |= {*spec.sample_input, *spec.optional_keys, *native_input}
    return keys, only_known_tools and bool(keys)


def _variables_of(dialect: HookDialect) -> dict[str, str]:
    return {**dialect.launch.variables, **dialect.launch.plugin_variables}


def _advice_for_variable(events: EventFactory, name: str) -> tuple[str, str] | None:
    """Return what to read instead of a variable, and the fix, if its name suggests that the CLI sets it."""
    dialect, provided = events.dialect, _variables_of(events.dialect)
    option_prefix = dialect.launch.option_prefix
    if name in provided or name in events.spec.variables or (option_prefix and name.startswith(option_prefix)):
        return None
    if any(name in spec.variables for spec in dialect.events.values()):
        return "", _read_instead("")
    prefix, _, rest = name.partition("_")
    has_cli_prefix = prefix.lower() in (*CLIS, events.hook.cli) and any(
        key.startswith(f"{prefix}_") for key in provided
    )
    if has_cli_prefix and (advice := _advice_for_foreign_variable(profile_for(prefix.lower()).load_hooks(), name)):
        return advice
    bare = (rest if has_cli_prefix else name).removeprefix("CODE_")
    for value, pattern in _MISTAKEN_FOLDERS.items():
        if has_cli_prefix and re.fullmatch(pattern, bare):
            right = max((other for other in provided if provided[other] == value), key=len, default="PWD")
            return f"${right}", f"use ${right}"
    # One word by itself, such as SOURCE, may be anything.
    field = events.field_for_variable(name) if "_" in name and events.hook.event in dialect.events else ""
    return (field, _read_instead(field)) if field else None


def _advice_for_foreign_variable(owner: HookDialect, name: str) -> tuple[str, str] | None:
    """Return the advice for a variable that the CLI which it is named after does set."""
    replacement = _REPLACEMENTS.get(_variables_of(owner).get(name, ""), "")
    is_option = owner.launch.option_prefix and name.startswith(owner.launch.option_prefix)
    if replacement or is_option or any(name in spec.variables for spec in owner.events.values()):
        default = replacement if replacement.startswith("$") else "..."
        return replacement, f"give it a default, as in ${{{name}:-{default}}}"
    return None


def _sets_variable(source: HookSource, name: str) -> bool:
    """Return whether the hook sets the variable itself, from something other than its own earlier value."""
    assignment = rf"""(?<![\w{{$]){name}["'\]]*\s*[=:](?![=-])(?!\s*"?\$\{{?{name}\b|\s*(?:os|process)\.)"""
    return source.has(assignment) or source.has(rf"\b(?:read|for)\s[^\n;$]*\b{name}\b")


def _has_fallback(source: HookSource, file: SourceFile, name: str, intended: str) -> bool:
    has_default = source.has(rf"""\{{{name}:?[-=][^}}"]|{name}["'\])]*\s*(?:\|\||\?\?|or |,\s*[^"'\s])""")
    if not intended:
        return has_default or source.has(rf"(?:if|\[)[^\n]*{name}")
    if intended.startswith("$"):
        has_literal_default = source.has(rf"""{name}["'], *["'][^"']""")
        return has_default or has_literal_default or intended[1:].lower() in file.text.lower()
    field = intended.partition(".")[0]
    if field in _INCIDENTAL_FIELDS and (has_default or file not in source.files[:2]):
        return True
    return reads_stdin(source) and (field in source.text or has_default)
