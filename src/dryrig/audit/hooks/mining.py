"""Inputs mined from a hook's source, which make its branches run. They are only ever sent as data."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dryrig.audit.hooks.examples import from_glob, from_regex
from dryrig.audit.hooks.source import Script, Source

_MAX_VALUES = 8
_MAX_LINES = 4_000
_MAX_WORD = 200
_STRING = re.compile(r"""(?P<raw>\b[rR])?(?P<quote>["'`])(?P<body>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)""")
_REGEX_LITERAL = re.compile(r"(?:^|[=(,:\[~!&|?]|return|\bm|\bqr|\bif)\s*/(?![*/ ])((?:\\.|\[[^\]]*+\]|[^/\\\[])++)/")
_CASE_ARM = re.compile(r"""(?:^|\bin\s|;;)\s*+\(?((?:"[^"]*+"|'[^']*+'|\\.|[^\s()"'\\;$]|(?<=\|) | (?=\|))++)\)""")
_SHELL_TEST = re.compile(r"""\s(=~|[=!]?=)\s+((?:"[^"]*+"|'[^']*+'|\\.|\[\[:\w+:\]\]|[^\s"'\\;])++)""")
_BARE_GREP = re.compile(r"""\b[ef]?grep\s+(?:-\S+\s+)*+([^\s"'|;&)$<>-][^\s|;&)]*+)""")
_BARE_LIST = re.compile(r"\bfor \w+ in ([^;]+)|\w=\(([^)]+)\)|\bqw[(/]([^)/]+)|%w[\[(]([^\])]+)")
_TESTS = re.compile(
    r"\b(?:in|grep|egrep|case|if|elif|unless|re|RegExp|fnmatch|includes|test|match|search|starts[wW]ith|ends[wW]ith"
    r"|indexOf|contains|has|pattern|regex)\b|=~|==|^\s*[\[({]?\s*r?[\"'/]|\w\s*=\s*(?:new Set\(|frozenset\()?[\[({/]"
    r"|^\s*(?:const |readonly )?[A-Z_]+\s*="
)
_PLUMBING = re.compile(
    r"^\s*(?:import|from|export \{|\} from)\s|\brequire\(|__name__|\btypeof\b"
    r"|^\s*(?:print|echo|printf|console\.\w+|sys\.std\w+\.write|process\.std\w+\.write|log\w*)\b[^|]*$"
)
_NO_INPUT = re.compile(
    r"[\W\d_]*|(?i:utf-?8|true|false|null|none|data|end|error|string|object|deny|allow|ask|block|reason|decision)"
    r"|\.?(?:tool_\w+|hook\w+|permissionDecision\w*|additionalContext|systemMessage|file_path|command|prompt|content)"
    r"(?:[. ].*)?|(?:Pre|Post)ToolUse|UserPromptSubmit|.*\$[\w{(].*"
)
# A hook that greps the raw event has the field's name in front of the value.
_JSON_KEY = re.compile(r'''^\s*"\w+"\s*:\s*"''')
_LOOKS_LIKE_REGEX = re.compile(r"\\[sSbwd.|/-]|\.[*+]|^\^|\$$|\[[^\]]+\]|\(\?|\w\|\w|\(.*\|.*\)| [+*]")


@dataclass(frozen=True)
class Mined:
    """`inputs` has the likeliest triggers first. `strings` is every short literal, as it is written."""

    inputs: tuple[str, ...]
    strings: frozenset[str]


def mine(source: Source, values: Sequence[str] = ()) -> Mined:
    """`values` are those of the variables that it reads, each of which may be a pattern or a list."""
    parts = [_mine_script(script) for script in source.scripts]
    ranked = sorted((entry for entries, _ in parts for entry in entries), key=lambda entry: entry[0])
    given = [text for value in values for text in (*from_regex(value), *re.split("[,:]", value)) if _is_usable(text)]
    inputs = tuple(dict.fromkeys([*given[:_MAX_VALUES], *(text for _, text in ranked)]))
    return Mined(inputs, frozenset(string for _, strings in parts for string in strings))


@functools.lru_cache(maxsize=256)
def _mine_script(script: Script) -> tuple[list[tuple[int, str]], set[str]]:
    ranked, strings = [], set()
    for line in script.text.split("\n")[:_MAX_LINES]:
        if _PLUMBING.search(line) and not script.is_command_line:
            continue
        patterns = list(_patterns(line, script))
        literals = list(_literals(line, script))
        strings |= {*literals, *patterns}
        is_test = bool(_TESTS.search(line)) or script.language == "data"
        found = [(0, text) for text in patterns]
        for literal in literals:
            if _LOOKS_LIKE_REGEX.search(literal) and not _NO_INPUT.fullmatch(literal):
                found += [(int(not is_test), text) for text in from_regex(literal)]
            rank = 3 if len(literal.split()) > 4 or "\\" in literal else 1 if is_test else 2
            found.append((rank, from_glob(literal) if "*" in literal and " " not in literal else literal))
        found = [(rank, _JSON_KEY.sub("", text).removesuffix('"') if '":' in text else text) for rank, text in found]
        found = [(rank, text) for rank, text in found if _is_usable(text)]
        ranked += found
        # A condition often needs several of its words at once.
        if 1 < len(found) <= 4 and re.search(r"&&|\band\b", line):
            ranked.append((1, " ".join(text for _, text in found)[:_MAX_WORD]))
    return ranked, strings


def _patterns(line: str, script: Script) -> Iterator[str]:
    """What stands in the source as a pattern, or as a word with no quotes."""
    if script.language == "script":
        for literal in _REGEX_LITERAL.findall(line):
            yield from from_regex(literal)
    if script.language == "data" and not re.search("[\"']", line):
        yield from from_regex(line.strip().removeprefix("- ")) if "\\" in line else [from_glob(line.strip(" -"))]
    for groups in _BARE_LIST.findall(line) if script.language != "python" else ():
        yield from (from_glob(word) for word in "".join(groups).split() if not re.search("[\"']", word))
    if script.language != "shell":
        return
    for arm in _CASE_ARM.findall(line):
        yield from (from_glob(_unquoted(one.strip())) for one in arm.split("|"))
    for operator, operand in _SHELL_TEST.findall(line):
        yield from from_regex(_unquoted(operand)) if operator == "=~" else [from_glob(_unquoted(operand))]
    for word in _BARE_GREP.findall(line):
        yield from from_regex(word)


def _literals(line: str, script: Script, depth: int = 0) -> Iterator[str]:
    for found in _STRING.finditer(line):
        body = found["body"]
        if not found["raw"] and not (script.language == "shell" and found["quote"] == "'"):
            body = re.sub(r"""\\([\\"'])""", r"\1", body)
        yield body
        # A shell script holds programs for jq, python or node in its strings.
        if script.language == "shell" and depth < 2:
            yield from _literals(body, script, depth + 1)
            yield from _REGEX_LITERAL.findall(body)


def _unquoted(word: str) -> str:
    return re.sub("[\"']", "", word)


def _is_usable(text: str) -> bool:
    """A lone quote would make a command that no model sends, and a hook may fairly fail on that."""
    balanced = text.count('"') % 2 == text.count("'") % 2 == 0 and not text.endswith("\\")
    return 1 < len(text) <= _MAX_WORD and balanced and text.isprintable() and not _NO_INPUT.fullmatch(text)
