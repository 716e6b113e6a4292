"""Payloads as hook authors wrongly imagine them. A hook that acts only on such a payload misreads its input."""

from __future__ import annotations

import copy
import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.tools import PatchTool, ToolKind
from dryrig.audit.hooks.probes.events import HookEvent
from dryrig.audit.hooks.probes.runner import Alteration
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.typos import fold
from dryrig.rules import hooks

# Each field, with the names that it is mistaken for, in lower case and without underscores.
MISTAKEN_FIELDS = {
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
# The same for the keys of a tool's input.
MISTAKEN_KEYS = {
    "command": r"(bash|shell)?(cmd|command)(line)?|script",
    "file_path": r"(target)?(file)?(paths?|name)|(target)?file",
    "content": r"(file|new)?(contents?|text)",
    "new_string": r"new(str|string|text|content)|content",
    "old_string": r"old(str|string|text|content)",
    "url": r"ur[il]|link",
    "skill": r"(skill)?name|command",
    "subagent_type": r"(sub)?agent(name|type)?",
}
_DECISIVE_FIELDS = ("prompt", "tool_name", "tool_input", "tool_response")
_EXIT_STATUS_KEY = re.compile(r"(?i)(?:exit|return)_?(?:code|status)")

# The finding to report if the hook acts on the payload, and that payload.
_Variant = tuple[Diagnostic, HookEvent]


def intended_name(name: str, fields: Collection[str], mistaken: Mapping[str, str]) -> str | None:
    """Return the one of `fields` that `name` is another spelling of, or a common mistake for."""
    same = (field for field in sorted(fields) if fold(field) == fold(name))
    similar = (field for field, pattern in mistaken.items() if field in fields and re.fullmatch(pattern, fold(name)))
    return next(same, None) or next(similar, None)


def supply(payload: HookEvent, findings: Iterable[Diagnostic]) -> tuple[HookEvent, dict[str, str]]:
    """Return a payload and variables in which each unknown input of `findings` has the intended field's value."""
    altered, env = copy.deepcopy(payload), {}
    for finding in findings:
        field, _, key = finding.data["intended"].partition(".")
        if field not in payload:
            continue
        value = payload[field].get(key, "") if key else payload[field]
        parent, _, name = finding.data["name"].rpartition(".")
        if finding.code == hooks.HOOK_UNKNOWN_VARIABLE.code:
            env[name] = value if isinstance(value, str) else json.dumps(value)
        elif parent:
            altered.setdefault(parent, {})[name] = value
        else:
            altered[name] = value
    return altered, env


class PayloadVariants:
    """Builds the variants of a payload that the `words` of a hook's source suggest."""

    def __init__(self, dialect: HookDialect, words: Collection[str]) -> None:
        self.dialect, self.words = dialect, words

    def of(self, payload: HookEvent) -> list[_Variant]:
        patch = self.dialect.tools.patch
        if patch and payload.get("tool_name") == patch.name and (variant := self._without_patch(payload, patch)):
            return [variant]
        compared = (self._with_word(payload, word) for word in self.words)
        return [*self._renamed_fields(payload), *filter(None, compared), *self._other_values(payload)]

    def alteration(self, index: int) -> Alteration:
        """Return the alteration to one variant. It is rebuilt for each run, since paths differ between runs."""
        return lambda payload: (self.of(payload)[index][1], {})

    def _without_patch(self, payload: HookEvent, patch: PatchTool) -> _Variant | None:
        tools, tool_input = self.dialect.tools, payload["tool_input"]
        if not (path := tools.changed_file(tool_input)):
            return None
        added = "\n".join(line[1:] for line in tool_input[patch.key].split("\n") if line.startswith("+"))
        expected = " or ".join(name for name, spec in tools.specs.items() if spec.is_patch)
        title = self.dialect.title
        message = f"it expects {expected} with a file_path, but {title} sends {patch.name} with only the patch"
        imagined = {"file_path": posixpath.join(payload["cwd"], str(path)), "content": added, "new_string": added}
        altered = {**payload, "tool_name": tools.portable_name(patch.name, tool_input), "tool_input": imagined}
        return hooks.HOOK_MISREADS_INPUT.report(message, fix=patch.advice, cause="patch"), altered

    def _renamed_fields(self, payload: HookEvent) -> Iterator[_Variant]:
        """For each field that the source never names, add the names that it has in its place."""
        words, tool_input = self.words, payload.get("tool_input", {})
        top_level = {name: payload[name] for name in _DECISIVE_FIELDS if name in payload}
        for prefix, fields, mistaken in (("", top_level, MISTAKEN_FIELDS), ("tool_input.", tool_input, MISTAKEN_KEYS)):
            for field in fields:
                if field in words or field not in mistaken:
                    continue
                if names := [word for word in words if word not in fields and intended_name(word, [field], mistaken)]:
                    added, word = dict.fromkeys(names, fields[field]), max(names, key=len)
                    altered = {**payload, "tool_input": {**added, **tool_input}} if prefix else {**added, **payload}
                    message = f'it looks for {prefix}{field} with "{word}", a name that the CLI never sends'
                    yield _misread(message, f"read {prefix}{field}", word), altered
        if "tool_input" not in words and (key := next((key for key in tool_input if key in words), None)):
            message = f'it looks at the top of the event with "{key}", but the CLI sends that inside tool_input'
            yield _misread(message, f"read tool_input.{key}", key), {**tool_input, **payload}

    def _with_word(self, payload: HookEvent, word: str) -> _Variant | None:
        """Return the payload with `word` as its tool, its event or a key of its response, if that may be meant."""
        tools, events = self.dialect.tools, self.dialect.events
        event, tool = payload["hook_event_name"], payload.get("tool_name", "")
        if tool and tool not in self.words:
            if word.lower() == tool.lower() or tools.former_names.get(word) == tool:
                message = f'it compares tool_name with "{word}", but the CLI sends "{tool}"'
                return _misread(message, f'compare with "{tool}"', word), {**payload, "tool_name": word}
            if word in tools.specs:
                message = f'it compares tool_name with "{word}", but its matcher lets "{tool}" through instead'
                return _misread(message, f"add {word} to the matcher", word), {**payload, "tool_name": word}
        if word in events and event not in self.words:
            message = f'it compares hook_event_name with "{word}", but it is declared for {event}'
            return _misread(message, f"declare the hook for {word}", word), {**payload, "hook_event_name": word}
        follows_command = events[event].kind is EventKind.AFTER_TOOL and tool == tools.name_of(ToolKind.SHELL)
        if follows_command and _EXIT_STATUS_KEY.fullmatch(word):
            on_failure = [name for name, spec in events.items() if spec.kind is EventKind.AFTER_TOOL_FAILURE]
            if on_failure:
                message = f'it looks for a failure with "{word}", but {event} follows only calls that succeed'
                failed = {**payload, "tool_response": {**payload["tool_response"], word: 1}}
                return _misread(message, f"declare the hook for {on_failure[0]}, and read `error`", word), failed
        return None

    def _other_values(self, payload: HookEvent) -> Iterator[_Variant]:
        flag = "stop_hook_active"
        if flag in self.words and payload.get(flag) is False:
            message = f'it blocks only with "{flag}" true, which a first stop never is'
            yield _misread(message, f"let the stop through when {flag} is true", flag), {**payload, flag: True}
        spec, tool_input = self.dialect.tools.specs.get(payload.get("tool_name", "")), payload.get("tool_input", {})
        if spec and (key := spec.path_key) and tool_input.get(key, "").startswith(payload["cwd"] + "/"):
            relative = {**tool_input, key: posixpath.relpath(tool_input[key], payload["cwd"])}
            message = f"it expects a relative {key}, but the CLI sends an absolute one"
            fix = "make the path relative to cwd before comparing"
            yield _misread(message, fix), {**payload, "tool_input": relative}


def _misread(message: str, fix: str, word: str = "") -> Diagnostic:
    """`word` is what to look for in the source, to find the faulty line."""
    return hooks.HOOK_MISREADS_INPUT.report(message, fix=fix, word=word)
