"""The files and modules that a command or script appears to use. It errs toward reporting too many."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = re.compile(r"^[ \t]*(?:#(?!include)|//).*", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{[^${}\n]*\}|\$\w+|\{\w+\}")
_WORD = re.compile(r"(?<![\w@+./*-])[\w@+./-]{1,300}")
# A path with spaces is written in quotes.
_QUOTED = re.compile(r"""(?<=["'`\0])[^"'`\0\n]{1,300}(?=["'`\0])""")
_IMPORT = re.compile(r"(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport[ \t]*(\([^)]{0,2000}\)|[\w., \t]*)")
_MODULE = re.compile(r"""(?:-m["',\s]+|\b(?:require|use|import_module)[\s("']+)([\w.:]+)""")
_SOURCED = re.compile(r"(?:\bsource|(?<!\S)\.|\bload_dotenv|--env-file)[ \t(=]+(.*)")
# An include whose target is only known at run time.
_COMPUTED = re.compile(
    r"""[$)}]\w*"?/[^\s/]*[$*]|(?:\bsource|(?<!\S)\.)[ \t]+["']?\$\{?\w+\}?["']?(?:\s|;|$)"""
    r"|\b(?:import_module|__import__|spec_from_file_location|run_path|pkgutil|i?glob|iterdir|listdir|readdir)"
    r"""|\b(?:require|import)\((?!\s*(["'])[^"'\n]*\1\s*\))"""
)
_REDIRECTION = re.compile(
    r"(?:(?<![=-])>>?|\b(?:tee|touch)(?:[ \t]+-\w+)*)[ \t]*"
    r"""((?:"(?:\$\([^()\n]*\)|[^"\n])*+"|\$\([^()\n]*\)|[^\s;&|<>"])++)"""
)
_WRITING = re.compile(r"""open\(.{0,200}["'][awx]b?\+?["']|\.write_(?:text|bytes)\(|(?:append|write)File|WriteStream""")
_ASSIGNMENT = re.compile(r"\s*(?:(?:export|local|readonly|const|let|var)\s+)?(\w+)\s*=")
_MAX_MODULE_DEPTH = 12


class Mentions(NamedTuple):
    """What a script appears to refer to."""

    # Anything that may be a path. A path that followed a variable starts with a slash.
    paths: frozenset[str]
    # The paths that have a slash or are quoted. A bare word is never treated as a folder.
    folders: frozenset[str]
    sourced: frozenset[str]
    written: frozenset[str]
    # Imported modules, as paths without an extension.
    modules: frozenset[str]
    includes_computed: bool


def mentions_in(text: str) -> Mentions:
    """Scan the source of a command or script, in any language."""
    text = _COMMENT.sub("", text)
    plain = _blank_variables(text)
    words, quoted = set(_WORD.findall(plain)), set(_QUOTED.findall(plain))
    return Mentions(
        paths=frozenset(words | quoted),
        folders=frozenset(quoted | {word for word in words if "/" in word}),
        sourced=frozenset(word for rest in _SOURCED.findall(plain) for word in _WORD.findall(rest)),
        written=frozenset(word for target in _write_targets(text) for word in _WORD.findall(_blank_variables(target))),
        modules=frozenset(_modules(text)),
        includes_computed=bool(_COMPUTED.search(text)),
    )


def _blank_variables(text: str) -> str:
    return _VARIABLE.sub("\0", text)


def _write_targets(text: str) -> Iterator[str]:
    """Yield the text that names each written file, either directly or in the assignment of its variable."""
    lines = [line for line in text.splitlines() if len(line) < 1000]
    redirected = [target for line in lines for target in _REDIRECTION.findall(line)]
    calls = [line for line in lines if _WRITING.search(line)]
    variables = {found[1] for target in redirected if (found := re.fullmatch(r'"?\$\{?(\w+)\}?"?', target))}
    variables |= {name for line in calls for name in re.findall(r"\w+", line)}
    yield from (*redirected, *calls)
    yield from (line for line in lines if (found := _ASSIGNMENT.match(line)) and found[1] in variables)


def _modules(text: str) -> Iterator[str]:
    dotted = [name.replace("::", ".") for name in _MODULE.findall(text)]
    for package, names in _IMPORT.findall(text):
        dotted += [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]
    for name in dotted:
        # Each parent package is imported too. Leading dots are dropped, because parent folders are searched anyway.
        steps = [step for step in name.split(".") if step][:_MAX_MODULE_DEPTH]
        yield from ("/".join(steps[:end]) for end in range(1, len(steps) + 1))
