"""Readable names for hooks. A name depends on what the hook is, and not on its position in a file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.plugin import Hook
from dryrig.core.secrets.scanner import masked, secret_spans
from dryrig.core.shell_words import WRITE_TO, actions
from dryrig.core.text import shorten

_MAX_COMMAND = 2_000
_MAX_LABEL = 40
# These are in most inline commands, and say nothing about the purpose of one.
_PLUMBING = re.compile(
    r"\[\[?|test|cd|read|set|export|local|exit|return|true|false|:|fi|done|esac|case|for|\}|which|type"
    r"|echo|printf|cat|jq|e?grep|sed|awk|tr|cut|head|tail|wc|tee|date|mkdir|dirname|basename|pwd"
)
_PLAIN_WORD = re.compile(r"\w[\w.:@+-]*")


def hook_names(hooks: Sequence[Hook]) -> list[str]:
    """Return a different name for each hook, such as `PreToolUse(Bash) guard.sh`.

    Hooks that would share a name also get what tells them apart. Only those that nothing tells apart are numbered.
    """
    names = [f"{hook.event}{_matcher(hook)} {shorten(_masked(_label(hook)), _MAX_LABEL)}".strip() for hook in hooks]
    uses = Counter(names)
    traits = {index: _traits(hook) for index, hook in enumerate(hooks) if uses[names[index]] > 1}
    while additions := dict(_distinctions(names, traits)):
        names = [f"{name} {additions[index]}" if index in additions else name for index, name in enumerate(names)]
    seen = Counter[str]()
    for index, name in enumerate(names):
        while seen[names[index]]:
            seen[name] += 1
            names[index] = f"{name} #{seen[name]}"
        seen[names[index]] = 1
    return names


def _distinctions(names: list[str], traits: dict[int, list[str]]) -> Iterator[tuple[int, str]]:
    """Yield, for each hook that shares its name, its first trait that not all of those hooks have."""
    groups: dict[str, list[int]] = {}
    for index in traits:
        groups.setdefault(names[index], []).append(index)
    for group in groups.values():
        shared = set.intersection(*(set(traits[index]) for index in group))
        for index in group:
            if trait := next((trait for trait in traits[index] if trait not in shared), None):
                traits[index].remove(trait)
                yield index, trait


def _matcher(hook: Hook) -> str:
    if not hook.matcher or hook.matcher == "*":
        return ""
    first = hook.matcher[:27].rpartition("|")[0]
    return f"({first}|...)" if first and len(hook.matcher) > 30 else f"({shorten(hook.matcher, 30)})"


def _label(hook: Hook) -> str:
    status = _status_message(hook)
    if hook.kind == "http":
        # The rest of a URL may be a secret.
        host = re.match(r"\w+://(?:[^/?#]*@)?([^/?#]*)", hook.command)
        return status or f"http {host[1] if host else ''}"
    if hook.kind != "command":
        return status or f"{hook.kind} {_opening(hook.command)}"
    commands = _commands(hook)
    return _script(commands) or status or _gist(commands) or _opening(hook.command)


def _commands(hook: Hook) -> list[list[str]]:
    if hook.args is not None:
        return [[hook.command, *hook.args]]
    return [words for words in actions(hook.command[:_MAX_COMMAND]) if words[0] != WRITE_TO]


def _script(commands: list[list[str]]) -> str:
    """Return the last script that is started, with the words that choose what it does."""
    for words in reversed(commands):
        start = script_position(words)
        if start is None or not ("/" in words[start] or SCRIPT_ENDING.search(words[start])):
            continue
        program, *arguments = map(os.path.basename, words[start:])
        if not _PLAIN_WORD.fullmatch(program) or _PLUMBING.fullmatch(program):
            continue
        operands = _leading_words(arguments)
        # A launcher is given the script that does the work.
        return next(filter(SCRIPT_ENDING.search, operands), " ".join([program, *operands[:2]]))
    return ""


def _gist(commands: list[list[str]]) -> str:
    """Return the main program of an inline command with its subcommand, or else what the command prints."""
    for words in reversed(commands):
        program, *arguments = words
        while program == "xargs" or (program.startswith(("-", "{")) and arguments):
            program, *arguments = arguments or ["echo"]
        if _PLAIN_WORD.fullmatch(program) and not _PLUMBING.fullmatch(program):
            return " ".join([program, *_leading_words(arguments)[:2]])
    for program, *arguments in commands:
        text = re.sub(r"\$\([^)]*\)", "$", " ".join(arguments))
        phrases = re.findall(r"[^\W\d_][\w'.-]*(?: [\w'.-]+)+", text)
        if program in ("echo", "printf") and phrases:
            return f"{program} {_opening(max(phrases, key=len))}"
    return ""


def _leading_words(arguments: list[str]) -> list[str]:
    end = next((index for index, word in enumerate(arguments) if not _PLAIN_WORD.fullmatch(word)), None)
    return arguments[:end]


def _opening(text: str) -> str:
    """Return the first words of a text, in quotes."""
    line = " ".join(_masked(text[:_MAX_COMMAND]).split())
    return f'"{line}"' if len(line) <= 28 else f'"{line[:26].rsplit(" ", 1)[0]}..."'


def _status_message(hook: Hook) -> str:
    message = hook.entry.get("statusMessage")
    return _opening(message.rstrip(". …")) if isinstance(message, str) and message.strip() else ""


def _traits(hook: Hook) -> list[str]:
    """Return what may tell a hook from others, the most telling first."""
    text = "" if hook.kind == "http" else _masked(hook.command_text[:_MAX_COMMAND])
    traits = [
        f"if {hook.condition}" if hook.condition else "",
        _status_message(hook),
        f"of {hook.owner}" if hook.owner else "",
        *re.findall(r"(?<![\w${-])-{0,2}\w[\w.:-]*", text),
        *re.findall(r"\w+", hook.matcher or "")[:100],
        f"in {os.path.basename(hook.place.file)}" if hook.place else "",
    ]
    return [shorten(trait, _MAX_LABEL) for trait in dict.fromkeys(filter(None, traits))]


def _masked(text: str) -> str:
    # Names are saved in the ids of cases, and a secret is recognised only beside its name.
    return masked(text, secret_spans(text))
