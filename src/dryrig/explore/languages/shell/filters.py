"""Reads the arguments of grep, sed, awk and jq: what they look for, and in which files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dryrig.explore.languages.shell.patterns import Flavor, to_python

GREPS: dict[str, Flavor] = {"grep": "basic", "egrep": "extended", "fgrep": "fixed", "rg": "perl"}
_GREP_FLAVORS: dict[str, Flavor] = {"G": "basic", "E": "extended", "F": "fixed", "P": "perl"}
_LONG = {
    "regexp": "e",
    "expression": "e",
    "file": "f",
    "from-file": "f",
    "ignore-case": "i",
    "invert-match": "v",
    "word-regexp": "w",
    "line-regexp": "x",
    "extended-regexp": "E",
    "regexp-extended": "E",
    "fixed-strings": "F",
    "perl-regexp": "P",
    "recursive": "r",
    "null-input": "n",
    "slurp": "s",
    "raw-input": "R",
    "in-place": "i",
    "max-count": "m",
    "context": "C",
    "null-data": "z",
    "files-without-match": "L",
}
_LONG_VALUES = {"arg": 2, "argjson": 2, "slurpfile": 2, "rawfile": 2, "indent": 1, "include": 1, "exclude": 1}
_SED_PART = re.compile(
    r"(?:^|[;{\n,])\s*(?:/((?:\\.|[^\\/\n])+)/(I?)!?\s*)?(?:s(\W)((?:\\.|(?!\3).)+)\3(?:\\.|(?!\3).)*\3(\w*))?"
)
_AWK_REGEX = re.compile(r'"(?:\\.|[^\\"])*"|(?:^|[~!(,;{}&|\n])\s*/((?:\\.|[^\\/\n])+)/')


class Filter(NamedTuple):
    """A command line of a program that searches text."""

    program: str
    options: Mapping[str, list[str]]  # By letter, or by the long name of those that have none, with their values.
    scripts: list[str]  # Its patterns, script or filter, unless a file has them.
    files: list[str]

    @property
    def reads_stdin(self) -> bool:
        if self.options.keys() & {"version", "help", "V"}:
            return False
        if self.program == "jq" and "n" in self.options:
            return False
        if self.program in GREPS and (self.options.keys() & {"r", "R"} or self.program == "rg"):
            return False
        is_idle = self.program == "awk" and "BEGIN" in "".join(self.scripts)
        return not is_idle and self.files in ([], ["-"], ["/dev/stdin"])

    def regexes(self) -> list[str]:
        """Return the patterns of grep, sed or awk in Python's syntax, for searching a text of several lines."""
        if self.program == "sed":
            flavor: Flavor = "extended" if self.options.keys() & {"E", "r"} else "basic"
            return [
                _with_flags(to_python(pattern, flavor, escapes="nt"), ignores_case="i" in flags.lower())
                for found in _SED_PART.finditer("\n".join(self.scripts))
                for pattern, flags in (found.group(1, 2), found.group(4, 5))
                if pattern
            ]
        if self.program == "awk":
            sources = filter(None, _AWK_REGEX.findall("\n".join(self.scripts)))
            return [_with_flags(to_python(source, "extended", escapes="nrt")) for source in sources]
        lines = [line for script in self.scripts for line in script.split("\n")]
        return [self._grep_regex(line) for line in lines] if self.program in GREPS else []

    def _grep_regex(self, pattern: str) -> str:
        flavor = next((_GREP_FLAVORS[name] for name in self.options if name in _GREP_FLAVORS), GREPS[self.program])
        inline = re.match(r"\(\?[a-z]+\)", pattern) if flavor == "perl" else None
        regex = to_python(pattern[inline.end() :] if inline else pattern, flavor)
        if "x" in self.options:
            regex = f"^(?:{regex})$"
        elif "w" in self.options:
            regex = rf"(?<!\w)(?:{regex})(?!\w)"
        return _with_flags(regex, ignores_case="i" in self.options or bool(inline and "i" in inline[0]))


def _with_flags(regex: str, *, ignores_case: bool = False) -> str:
    flags = ("i" if ignores_case else "") + ("m" if re.search(r"(?<![\\\[])\^|(?<!\\)\$", regex) else "")
    return f"(?{flags}){regex}" if flags else regex


def parse(program: str, arguments: Sequence[str], texts: Mapping[str, str] | None = None) -> Filter | None:
    """Return None for another program. `texts` has the files that a pattern or script may be read from."""
    program = re.sub("^[gm](?=awk|sed|grep)", "", program)
    with_value = "efmABCdD" if program in GREPS else {"sed": "ef", "awk": "fFv", "jq": "L"}.get(program)
    if with_value is None:
        return None
    options: dict[str, list[str]] = {}
    operands: list[str] = []
    rest = list(arguments)
    while rest:
        word = rest.pop(0)
        if word == "--":
            operands, rest = operands + rest, []
        elif word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            name = _LONG.get(name, name)
            count = 0 if has_value else _LONG_VALUES.get(name, int(len(name) == 1 and name in with_value))
            options.setdefault(name, []).extend([value] if has_value else rest[:count])
            del rest[:count]
        elif re.match("-[a-zA-Z0-9]", word):
            for index, letter in enumerate(word[1:], 2):
                values = options.setdefault(letter, [])
                if letter in with_value and (word[index:] or rest):
                    values.append(word[index:] or rest.pop(0))
                if letter in with_value or (program, letter) == ("sed", "i"):
                    break
        else:
            operands.append(word)
    if program == "jq" and "f" in options:
        options["f"], operands = operands[:1], operands[1:]
    scripts = [*options.get("e", ()), *((texts or {}).get(path, "").rstrip("\n") for path in options.get("f", ()))]
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    if options.keys() & {"args", "jsonargs"}:
        operands = []
    return Filter(program, options, [script for script in scripts if script], operands)
