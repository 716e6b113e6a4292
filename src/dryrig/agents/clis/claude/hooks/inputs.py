"""What hooks are given, against what their authors often believe that they are given."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.matching import why_skipped
from dryrig.agents.clis.claude.hooks.payloads import own_fields, possible_fields
from dryrig.agents.clis.claude.hooks.starting import WITH_ENV_FILE
from dryrig.agents.clis.claude.hooks.tools import SAMPLE_INPUTS
from dryrig.agents.hooks.probes import HookEvent, Misread
from dryrig.agents.plugin import Hook

_OPTIONAL_INPUTS = {
    "Bash": "description timeout run_in_background dangerouslyDisableSandbox",
    "Read": "offset limit pages",
    "Edit": "replace_all",
    "NotebookEdit": "cell_id cell_type edit_mode",
    "Glob": "path",
    "Grep": "path glob type output_mode head_limit offset multiline context",
    "WebSearch": "allowed_domains blocked_domains",
    "Agent": "subagent_type model run_in_background name team_name mode isolation resume",
    "Skill": "args",
}
# Each field with the names that it is mistaken for, in lower case and without underscores.
_MISTAKEN = {
    "prompt": r"(user|prompt)?(prompt|message|input|text|query|content)",
    "tool_name": r"tool(name|type)?|name",
    "tool_input": r"(tool)?(inputs?|args|arguments|params|parameters)",
    "tool_response": r"(tool)?(response|result|output)",
    "stop_hook_active": r"(is)?(stop)?hookactive|stopactive",
    "last_assistant_message": r"(last|final)?(assistant)?(message|response|output)",
    "hook_event_name": r"(hook)?event(name|type)?|hook(name|type)",
    "transcript_path": r"transcript(path|file)?",
    "session_id": r"session(id)?",
    "source": r"trigger|matcher|(session|start)?type",
    "agent_type": r"(sub)?agent(name|type)?",
    "cwd": r"(current)?working(dir|directory)|project(dir|root)",
}
_MISTAKEN_INPUTS = {
    "command": r"(bash|shell)?(cmd|command)(line)?|script",
    "file_path": r"(target)?(file)?(paths?|name)|(target)?file",
    "content": r"(file|new)?(contents?|text)",
    "new_string": r"new(str|string|text|content)|content",
    "old_string": r"old(str|string|text|content)",
    "url": r"ur[il]|link",
    "skill": r"(skill)?name|command",
    "subagent_type": r"(sub)?agent(name|type)?",
}
_DECISIVE = ("prompt", "tool_name", "tool_input", "tool_response")
_GIVEN_VARIABLES = re.compile(r"CLAUDE_(PROJECT_DIR|PLUGIN_(ROOT|DATA|OPTION_\w+)|CODE_SESSION_ID|CONFIG_DIR)")
_FOLDER_VARIABLES = {
    "CLAUDE_PLUGIN_ROOT": r"CLAUDE_(CODE_)?PLUGINS?_(ROOT|DIR|PATH|HOME)",
    "CLAUDE_PROJECT_DIR": r"CLAUDE_(CODE_)?(PROJECT|WORKSPACE|WORKING)_(ROOT|DIR|PATH)",
}


def misread_fields(hooks: Sequence[Hook], reads: Collection[tuple[str, ...]], text: str) -> list[Misread]:
    """A wrong name beside the right one is a fallback, and one that resembles no field is taken for an optional one."""
    fields = {name for hook in hooks for name in possible_fields(hook.event)}
    own = {name for hook in hooks for name in own_fields(hook.event)}
    inputs, all_known = _inputs(hooks)
    found = []
    for path in reads:
        meant: tuple[str, ...] = ()
        if path[0] not in fields:
            if name := _meant(path[0], fields, _MISTAKEN):
                meant = (name,)
            elif name := _meant(path[0], inputs, _MISTAKEN_INPUTS):
                meant = ("tool_input", name)
            elif own and not any(_is_read(name, text) for name in own) and not any(p[0] in fields for p in reads):
                meant = (next((name for name in _MISTAKEN if name in own), min(own)),)
            elif (
                path[0] == "tool_response"
                and "tool_input" in fields
                and not ("error" in own and _is_read("error", text))
            ):
                found.append(Misread(path[0], ()))
        elif path[0] == "tool_input" and len(path) > 1 and path[1] not in inputs:
            if name := _meant(path[1], inputs, _MISTAKEN_INPUTS):
                meant = ("tool_input", name)
            elif all_known and not any(_is_read(name, text) for name in inputs):
                meant = ("tool_input", next((name for name in _MISTAKEN_INPUTS if name in inputs), min(inputs)))
        is_nested = len(meant) == 2 and path[0] != "tool_input"
        if meant and not (_is_read("tool_input", text) if is_nested else _is_read(meant[-1], text)):
            found.append(Misread(".".join(path[: 1 + (path[0] == "tool_input")]), meant))
    return list(dict.fromkeys(found))


def misread_variable(hook: Hook, name: str) -> Misread | None:
    if name == "CLAUDE_ENV_FILE":
        return None if hook.event in WITH_ENV_FILE else Misread(name, (), is_variable=True)
    if _GIVEN_VARIABLES.fullmatch(name):
        return None
    for right, wrong in _FOLDER_VARIABLES.items():
        if re.fullmatch(wrong, name):
            return Misread(name, (f"${right}",), is_variable=True)
    bare = re.sub(r"^(CLAUDE_)?(CODE_)?(HOOK_)?", "", name)
    if bare == name and not re.match(r"TOOL_|USER_PROMPT$|FILE_PATHS?$|STOP_HOOK_ACTIVE$", name):
        return None
    if not name.startswith("CLAUDE_") and bare in ("NAME", "TYPE", "SOURCE"):
        return None
    inputs, _ = _inputs([hook])
    field = _meant(re.sub(r"^TOOL_(INPUT_|ARGS?_)?", "", bare), inputs & _MISTAKEN_INPUTS.keys(), _MISTAKEN_INPUTS)
    if field and bare not in ("TOOL_NAME", "NAME"):
        return Misread(name, ("tool_input", field), is_variable=True)
    field = _meant(bare, possible_fields(hook.event) & _MISTAKEN.keys(), _MISTAKEN)
    return Misread(name, (field,), is_variable=True) if field else None


def under_other_names(payload: HookEvent, words: Collection[str]) -> Iterator[tuple[str, str, HookEvent]]:
    """For each field that is not among a script's `words`, the event with the names that it has in its place."""
    given = payload.get("tool_input", {})
    decisive = {name: payload[name] for name in _DECISIVE if name in payload}
    for prefix, fields, mistaken in (("", decisive, _MISTAKEN), ("tool_input.", given, _MISTAKEN_INPUTS)):
        for field in (field for field in fields if field not in words and field in mistaken):
            names = [word for word in words if word not in fields and _meant(word, [field], mistaken)]
            if names:
                added = dict.fromkeys(names, fields[field])
                name = max(names, key=len)
                fact = f'it looks for {prefix}{field} with "{name}", a name that the CLI never sends'
                altered = {**payload, "tool_input": {**added, **given}} if prefix else {**added, **payload}
                yield fact, f"read {prefix}{field}", altered
    if "tool_input" not in words and (key := next((key for key in given if key in words), None)):
        fact = f'it looks at the top of the event with "{key}", but the CLI sends that inside tool_input'
        yield fact, f"read tool_input.{key}", {**given, **payload}


def _inputs(hooks: Iterable[Hook]) -> tuple[set[str], bool]:
    """The input fields of the tools that `hooks` fire for, and whether they fire for no other tool."""
    fields: set[str] = set()
    all_known = True
    for hook in (hook for hook in hooks if EVENTS[hook.event].about_tool):
        plain = Hook(event=hook.event, command="", matcher=hook.matcher)
        all_known &= set(re.split(r"[|,]", hook.matcher or "")) <= {*SAMPLE_INPUTS, "MultiEdit"}
        for tool, required in SAMPLE_INPUTS.items():
            if not why_skipped(plain, {"tool_name": tool}):
                fields |= {*required, *_OPTIONAL_INPUTS.get(tool, "").split()}
    return fields, all_known and bool(fields)


def _meant(name: str, fields: Collection[str], mistaken: dict[str, str]) -> str | None:
    folded = name.lower().replace("_", "")
    same = (field for field in sorted(fields) if field.replace("_", "") == folded)
    alike = (field for field, wrong in mistaken.items() if field in fields and re.fullmatch(wrong, folded))
    return next(same, None) or next(alike, None)


def _is_read(field: str, text: str) -> bool:
    """Whether `field` stands in `text` as a key, and not just as the name of a variable."""
    for found in re.finditer(rf"{field}\b", text):
        before, after = text[max(found.start() - 40, 0) : found.start()], text[found.end() : found.end() + 200]
        is_unpacked = before.rstrip().endswith(("{", ",")) and re.match(
            r"\s*(?:[,:=][^;{}]*(?:\{\})?\s*)?\}\s*[=)]", after
        )
        if before.endswith((".", '"', "'", ">{")) or is_unpacked:
            return True
    return False
