"""Fields and environment variables that a hook's source reads, but that its CLI never provides.

Each finding has the `name` that is read and the `intended` field in its data, so that a probe can supply the value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.registry import CLIS, profile_for
from dryrig.audit.hooks.probes.events import EventFactory
from dryrig.audit.hooks.probes.variants import MISTAKEN_FIELDS, MISTAKEN_KEYS, intended_name, patch_tool
from dryrig.audit.hooks.source.fields import FieldPath, mentions_key, reads_stdin
from dryrig.audit.hooks.source.scripts import HookSource, SourceFile, settings_variables
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hooks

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
_SOUNDS_LIKE_FIELD = re.compile(r"TOOL_|USER_PROMPT$|FILE_PATHS?$|STOP_HOOK_ACTIVE$")
# A shared library often reads these for a label, in code that the hook may never call.
_INCIDENTAL_FIELDS = ("session_id", "cwd", "hook_event_name", "transcript_path", "source", "agent_type")
_EDIT_KEYS = ("file_path", "content", "new_string", "old_string", "edits")
_PARSES_PATCH = r"Begin Patch|(?:Add|Update|Delete|\)|\*) File\b"


def unknown_fields(
    events: EventFactory,
    served: Sequence[EventFactory],
    source: HookSource,
    file: SourceFile,
    reads: Mapping[FieldPath, int],
) -> Iterator[Diagnostic]:
    """Yield a finding for each field that `file` reads and that no event of the hooks that it serves has."""
    hook, dialect = events.hook, events.dialect
    served = [other for other in served if other.hook.event in dialect.events]

    def report(name: str, intended: str, offset: int, fix: str, **data: str) -> Diagnostic:
        message = f"the hook reads the field {name}, which its {hook.event} events do not have"
        if "." in name and hook.matcher:
            message += f" with the matcher {hook.matcher}"
        return file.report(hooks.HOOK_UNKNOWN_FIELD, message, offset, fix, name=name, intended=intended, **data)

    seen = set()
    for path, intended in _misread_paths(served, reads, source.text):
        name = ".".join(path) if path[0] == "tool_input" else path[0]
        if name not in seen:
            seen.add(name)
            yield report(name, intended, reads[path], _read_instead(intended))

    path = next((path for path in reads if path[0] == "tool_input" and path[-1] in _EDIT_KEYS), ())
    if path and (patch := patch_tool(dialect)):
        gets_patch = any(other.spec.about_tool and other.fires_on({"tool_name": patch.name}) for other in served)
        if gets_patch and not source.has(rf"""{patch.name}|{_PARSES_PATCH}|["'.{{,] ?{patch.key}\b"""):
            yield report(".".join(path), f"tool_input.{patch.key}", reads[path], patch.fix, cause="patch")


def unknown_variables(events: EventFactory, source: HookSource) -> Iterator[Diagnostic]:
    """Yield a finding for each variable that the hook expects from its CLI, and has no fallback for."""
    seen = set(settings_variables(events.hook))
    for file in source.code:
        for match in _VARIABLE.finditer(file.text):
            name = match[1] or match[2]
            if name in seen or (match[1] and file.language != "shell"):
                continue
            seen.add(name)
            if not (advice := _advice_for_variable(events, name)):
                continue
            intended, fix = advice
            if not _sets_variable(source, name) and not _has_fallback(source, file, name, intended):
                message = f"the hook reads ${name}, which the CLI does not set for a {events.hook.event} hook"
                yield file.report(
                    hooks.HOOK_UNKNOWN_VARIABLE, message, match.start(), fix, name=name, intended=intended
                )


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
    keys, are_all_keys = _input_keys(served)

    def mentions_any(names: set[str]) -> bool:
        return any(mentions_key(text, name) for name in names)

    for path in reads:
        if path[0] == "tool_input" and "tool_input" in fields and len(path) > 1 and path[1] not in keys:
            key = intended_name(path[1], keys, MISTAKEN_KEYS)
            if not key and are_all_keys and not mentions_any(keys):
                key = _most_likely(keys, MISTAKEN_KEYS)
            if key and not mentions_key(text, key):
                yield path, f"tool_input.{key}"
        elif path[0] in fields:
            continue
        elif field := intended_name(path[0], fields, MISTAKEN_FIELDS):
            if not mentions_key(text, field):
                yield path, field
        elif key := intended_name(path[0], keys, MISTAKEN_KEYS):
            if not mentions_key(text, "tool_input"):
                yield path, f"tool_input.{key}"
        elif own_fields and not mentions_any(own_fields) and not any(other[0] in fields for other in reads):
            yield path, _most_likely(own_fields, MISTAKEN_FIELDS)
        elif path[0] == "tool_response" and "tool_input" in fields and not mentions_any(own_fields & {"error"}):
            yield path, ""


def _most_likely(names: set[str], by_importance: Mapping[str, str]) -> str:
    return next((name for name in by_importance if name in names), min(names))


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
    has_cli_prefix = prefix.lower() in CLIS and any(other.startswith(f"{prefix}_") for other in provided)
    if has_cli_prefix and (advice := _advice_for_foreign_variable(profile_for(prefix.lower()).load_hooks(), name)):
        return advice
    bare = (rest if has_cli_prefix else name).removeprefix("CODE_")
    for value, pattern in _MISTAKEN_FOLDERS.items():
        if has_cli_prefix and re.fullmatch(pattern, bare):
            right = max((other for other in provided if provided[other] == value), key=len, default="PWD")
            return f"${right}", f"use ${right}"
    bare = bare.removeprefix("HOOK_")
    if not has_cli_prefix and (
        bare in ("NAME", "TYPE", "SOURCE") or (bare == name and not _SOUNDS_LIKE_FIELD.match(name))
    ):
        return None
    keys = _input_keys([events])[0] & MISTAKEN_KEYS.keys()
    key = intended_name(re.sub(r"^TOOL_(INPUT_|ARGS?_)?", "", bare), keys, MISTAKEN_KEYS)
    if key and bare not in ("TOOL_NAME", "NAME"):
        return f"tool_input.{key}", _read_instead(f"tool_input.{key}")
    field = intended_name(bare, events.payload_fields & MISTAKEN_FIELDS.keys(), MISTAKEN_FIELDS)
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
        return has_default or has_literal_default or intended[1:].lower() in source.text.lower()
    field = intended.partition(".")[0]
    if field in _INCIDENTAL_FIELDS and (has_default or file not in source.files[:2]):
        return True
    return reads_stdin(source) and (field in source.text or has_default)
