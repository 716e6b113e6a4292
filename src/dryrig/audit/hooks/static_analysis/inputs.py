"""Inputs mined from the literals and patterns in a hook's source, which make its branches run.

They are only ever sent as data. The regular expressions of grep, Python and JavaScript are read alike.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dryrig.audit.hooks.static_analysis.scripts import HookSource, SourceFile

_MAX_VALUES = 8
_MAX_LINES = 4_000
_MAX_LENGTH = 200
# How likely a text is to trigger a branch, the likeliest first.
_PATTERN, _COMPARED, _LITERAL, _SENTENCE = range(4)
_STRING = re.compile(r"""(?P<raw>\b[rR])?(?P<quote>["'`])(?P<body>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)""")
_REGEX_LITERAL = re.compile(r"(?:^|[=(,:\[~!&|?]|return|\bm|\bqr|\bif)\s*/(?![*/ ])((?:\\.|\[[^\]]*+\]|[^/\\\[])++)/")
_CASE_ARM = re.compile(r"""(?:^|\bin\s|;;)\s*+\(?((?:"[^"]*+"|'[^']*+'|\\.|[^\s()"'\\;$]|(?<=\|) | (?=\|))++)\)""")
_SHELL_TEST = re.compile(r"""\s(=~|[=!]?=)\s+((?:"[^"]*+"|'[^']*+'|\\.|\[\[:\w+:\]\]|[^\s"'\\;])++)""")
_BARE_GREP = re.compile(r"""\b[ef]?grep\s+(?:-\S+\s+)*+([^\s"'|;&)$<>-][^\s|;&)]*+)""")
_BARE_LIST = re.compile(r"\bfor \w+ in ([^;]+)|\w=\(([^)]+)\)|\bqw[(/]([^)/]+)|%w[\[(]([^\])]+)")
_COMPARISON = re.compile(
    r"\b(?:in|grep|egrep|case|if|elif|unless|re|RegExp|fnmatch|includes|test|match|search|starts[wW]ith|ends[wW]ith"
    r"|indexOf|contains|has|pattern|regex)\b|=~|==|^\s*[\[({]?\s*r?[\"'/]|\w\s*=\s*(?:new Set\(|frozenset\()?[\[({/]"
    r"|^\s*(?:const |readonly )?[A-Z_]+\s*="
)
_IMPORT_OR_OUTPUT = re.compile(
    r"^\s*(?:import|from|export \{|\} from)\s|\brequire\(|__name__|\btypeof\b"
    r"|^\s*(?:print|echo|printf|console\.\w+|sys\.std\w+\.write|process\.std\w+\.write|log\w*)\b[^|]*$"
)
_NOT_AN_INPUT = re.compile(
    r"[\W\d_]*|(?i:utf-?8|true|false|null|none|data|end|error|string|object|deny|allow|ask|block|reason|decision)"
    r"|\.?(?:tool_\w+|hook\w+|permissionDecision\w*|additionalContext|systemMessage|file_path|command|prompt|content)"
    r"(?:[. ].*)?|.*\$[\w{(].*"
)
# A hook that greps the raw event has the field's name in front of the value.
_JSON_KEY = re.compile(r'''^\s*"\w+"\s*:\s*"''')
_LOOKS_LIKE_REGEX = re.compile(r"\\[sSbwd.|/-]|\.[*+]|^\^|\$$|\[[^\]]+\]|\(\?|\w\|\w|\(.*\|.*\)| [+*]")
_QUOTE = re.compile("[\"']")

_MAX_EXAMPLES = 6
_MAX_PATTERN = 600
_MAX_GROUPS = 40
_MAX_REPEAT = 100
_MAX_EXAMPLE = 400
_ESCAPES = {"s": " ", "S": "x", "w": "x", "W": " ", "d": "1", "D": "x", "t": " ", "n": "\n", "h": " "}
_ANCHORS = "bBAZz<>"
_POSIX_CLASSES = {"space": r"\s", "blank": " ", "digit": r"\d", "upper": "A-Z", "lower": "a-z", "punct": "!-/"}
_CLASS_RANGES = {r"\w": [("a", "z"), ("A", "Z"), ("0", "9")], r"\d": [("0", "9")]}
_CLASS = re.compile(r"\[(\^?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*+)\]")
_GROUP = re.compile(r"\((?:\?(?:(?P<look><?[=!])|P?<\w+>|[a-z-]*:|[a-z]+(?=\))|>))?")
_REPEAT = re.compile(r"(?:(?P<sign>[*+?])|\{(?P<least>\d{0,4})(?:,\d*)?\})[?+]?")


class MinedInputs(NamedTuple):
    """What was mined from one hook."""

    texts: list[str]  # To put into events, the likeliest triggers first.
    literals: set[str]  # Every literal and pattern in the source.


def mine_inputs(source: HookSource, values: Sequence[str] = (), skip: frozenset[str] = frozenset()) -> MinedInputs:
    """Mine the texts that may make a hook act, also from the `values` of its variables, but none that is in `skip`."""
    candidates = [text for value in values for text in (*from_regex(value), *re.split("[,:]", value))]
    texts = [text for text in candidates if _is_usable(text, skip)][:_MAX_VALUES]
    by_file = [_mine_file(file, skip) for file in source.files]
    ranked = sorted((entry for entries, _ in by_file for entry in entries), key=lambda entry: entry[0])
    texts += [text for _, text in ranked]
    return MinedInputs(list(dict.fromkeys(texts)), {literal for _, literals in by_file for literal in literals})


# Many hooks of one plugin import the same large library.
@functools.lru_cache(maxsize=256)
def _mine_file(file: SourceFile, skip: frozenset[str]) -> tuple[list[tuple[int, str]], set[str]]:
    ranked, all_literals = [], set()
    for line in file.text.split("\n")[:_MAX_LINES]:
        if _IMPORT_OR_OUTPUT.search(line) and not file.is_command_line:
            continue
        patterns, literals = list(_unquoted_patterns(line, file)), list(_literals(line, file))
        all_literals |= {*literals, *patterns}
        is_compared = bool(_COMPARISON.search(line)) or file.language == "data"
        found = [(_PATTERN, text) for text in patterns]
        for literal in literals:
            found += _rank_literal(literal, is_compared=is_compared)
        found = [(rank, _JSON_KEY.sub("", text).removesuffix('"') if '":' in text else text) for rank, text in found]
        found = [(rank, text) for rank, text in found if _is_usable(text, skip)]
        ranked += found
        # A condition often needs several of its words at once.
        if 1 < len(found) <= 4 and re.search(r"&&|\band\b", line):
            ranked.append((_COMPARED, " ".join(text for _, text in found)[:_MAX_LENGTH]))
    return ranked, all_literals


def _rank_literal(literal: str, *, is_compared: bool) -> Iterator[tuple[int, str]]:
    if _LOOKS_LIKE_REGEX.search(literal) and not _NOT_AN_INPUT.fullmatch(literal):
        yield from ((_PATTERN if is_compared else _COMPARED, text) for text in from_regex(literal))
    text = from_glob(literal) if "*" in literal and " " not in literal else literal
    if len(literal.split()) > 4 or "\\" in literal:
        yield _SENTENCE, text
    else:
        yield _COMPARED if is_compared else _LITERAL, text


def _unquoted_patterns(line: str, file: SourceFile) -> Iterator[str]:
    """Yield examples for the patterns and words that are not string literals."""
    if file.language == "script":
        for literal in _REGEX_LITERAL.findall(line):
            yield from from_regex(literal)
    if file.language == "data" and not _QUOTE.search(line):
        yield from from_regex(line.strip().removeprefix("- ")) if "\\" in line else [from_glob(line.strip(" -"))]
    if file.language != "python":
        for groups in _BARE_LIST.findall(line):
            yield from (from_glob(word) for word in "".join(groups).split() if not _QUOTE.search(word))
    if file.language == "shell":
        for arm in _CASE_ARM.findall(line):
            yield from (from_glob(_QUOTE.sub("", choice.strip())) for choice in arm.split("|"))
        for operator, operand in _SHELL_TEST.findall(line):
            pattern = _QUOTE.sub("", operand)
            yield from from_regex(pattern) if operator == "=~" else [from_glob(pattern)]
        for word in _BARE_GREP.findall(line):
            yield from from_regex(word)


def _literals(line: str, file: SourceFile, depth: int = 0) -> Iterator[str]:
    for match in _STRING.finditer(line):
        body = match["body"]
        if not match["raw"] and not (file.language == "shell" and match["quote"] == "'"):
            body = re.sub(r"""\\([\\"'])""", r"\1", body)
        yield body
        # A shell script holds programs for jq, python or node in its strings.
        if file.language == "shell" and depth < 2:
            yield from _literals(body, file, depth + 1)
            yield from _REGEX_LITERAL.findall(body)


def _is_usable(text: str, skip: frozenset[str]) -> bool:
    # An unbalanced quote would make a command that no model sends, and a hook may fairly fail on that.
    is_balanced = text.count('"') % 2 == text.count("'") % 2 == 0 and not text.endswith("\\")
    is_input = text not in skip and not _NOT_AN_INPUT.fullmatch(text)
    return 1 < len(text) <= _MAX_LENGTH and is_balanced and text.isprintable() and is_input


def from_regex(pattern: str) -> list[str]:
    """Return one matching text for each of the first alternatives. Lookaheads and lookbehinds are ignored."""
    if len(pattern) > _MAX_PATTERN or pattern.count("(") > _MAX_GROUPS:
        return []
    if r"\|" in pattern and not re.search(r"(?<!\\)[|(+]|\\s", pattern):
        pattern = re.sub(r"\\([|(){}+?])", r"\1", pattern)  # The basic syntax of grep and sed.
    return list(dict.fromkeys(_RegexParser(pattern).alternatives()))


def from_glob(pattern: str) -> str:
    """Return a text that matches a glob. A star at either end is dropped, unless a path needs a name there."""
    text = re.sub(r"\[!?(.)[^\]]*\]", r"\1", pattern.replace("**/", "").replace("\\", ""))
    text = re.sub(r"^\*+(?=\.\w+$)|(?<=/)\*+$", "example", text)
    return re.sub(r"\*+", " ", text.strip("*")).replace("?", "x")


class _RegexParser:
    """A recursive descent parser. Each method consumes one construct and returns texts that match it."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.offset = 0

    def alternatives(self) -> list[str]:
        texts = self.sequence()
        while self.pattern.startswith("|", self.offset):
            self.offset += 1
            texts += self.sequence()
        return texts[: 4 * _MAX_EXAMPLES]

    def sequence(self) -> list[str]:
        parts = []
        while self.offset < len(self.pattern) and self.pattern[self.offset] not in "|)":
            parts.append(self.repetition())
        variants = range(min(max(map(len, parts), default=1), _MAX_EXAMPLES))
        return ["".join(part[index % len(part)] for part in parts)[:_MAX_EXAMPLE] for index in variants]

    def repetition(self) -> list[str]:
        is_dot = self.pattern[self.offset] == "."
        texts = self.atom()
        if not (repeat := self.consume(_REPEAT)):
            return texts
        if repeat["sign"] == "*" and (is_dot or texts == [" "]):
            return [" "]
        times = 1 if repeat["sign"] == "+" else min(int(repeat["least"] or 0), _MAX_REPEAT)
        return [(text * times)[:_MAX_EXAMPLE] for text in texts]

    def atom(self) -> list[str]:
        if group := self.consume(_GROUP):
            texts = self.alternatives()
            self.next_character()
            return [""] if group["look"] else texts
        if members := self.consume(_CLASS):
            return [_class_member(members[2], negated=bool(members[1]))]
        character = self.next_character()
        if character == "\\":
            escaped = self.next_character()
            return ["" if escaped in _ANCHORS else _ESCAPES.get(escaped, escaped)]
        return ["" if character in "^$" else character]

    def consume(self, construct: re.Pattern[str]) -> re.Match[str] | None:
        if match := construct.match(self.pattern, self.offset):
            self.offset = match.end()
        return match

    def next_character(self) -> str:
        self.offset += 1
        return self.pattern[self.offset - 1 : self.offset]


def _class_member(members: str, *, negated: bool) -> str:
    """Return a character that a bracket expression matches, and a space if possible."""
    members = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], "a-zA-Z0-9"), members)
    ranges: list[tuple[str, str]] = []
    for low, high in re.findall(r"(\\.|.)(?:-(\\.|.))?", members, re.DOTALL):
        first = _ESCAPES.get(low[1], low[1]) if len(low) == 2 else low
        ranges += _CLASS_RANGES.get(low, [(first, high[-1:] or first)])
    if negated:
        return next((char for char in "x 1_-" if not any(low <= char <= high for low, high in ranges)), "~")
    if (" ", " ") in ranges:
        return " "
    return ranges[0][0] if ranges else ""
