"""Short, natural texts that match a regular expression or a glob."""

from __future__ import annotations

import collections
import contextlib
import functools
import random
import re
import string
import warnings
from collections.abc import Iterator
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import regex

_MAX_PATTERN, _MAX_EXAMPLE, _MAX_REPEAT = 4_000, 1_000, 10_000
_ATTEMPTS, _MAX_FAILURES, _SECONDS = 24, 100, 0.1
# The characters that stand for a class, the most natural first.
_PREFERRED = f"xa1X -/._{string.ascii_letters}{string.digits}{string.punctuation}\n\té"
_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")
_POSIX = {"space": r"\s", "blank": r" \t", "digit": r"\d", "xdigit": r"\da-f", "word": r"\w", "alnum": r"a-zA-Z\d"}
_POSIX |= {"upper": "A-Z", "lower": "a-z", "punct": "!-/", "print": " -~", "graph": "!-~", "cntrl": r"\n\t"}
# What only `regex` accepts, each with something close enough for the parser of `re`.
_EXTENSIONS: dict[str, Any] = {
    r"\[:([a-z]+):\]": lambda match: _POSIX.get(match[1], "a-zA-Z"),
    r"\\p\{N\w*\}": r"\\d",
    r"\\[pP]\{[^}]*\}": r"\\w",
    r"\(\?<(?=\w)": "(?P<",
    r"\\g<(\w+)>": r"(?P=\1)",
    r"\(\?\|": "(?:",
    r"(?<!\\)\\[hR]": r"\\s",
    r"(?<!\\)\\[zKGmM]|(?<!^)\(\?[a-zV01-]+\)": "",
}

_Node = tuple[Any, Any]
# The choice to make at each of some nodes, by their id: an alternative, a character, or to enter an optional part.
_Choices = dict[int, int]


def regex_examples(pattern: str, limit: int = 8) -> list[str]:
    """Return texts in which a search finds `pattern`, covering its alternatives, or none if it is invalid or huge."""
    return list(_examples(pattern, limit))


def glob_example(pattern: str) -> str:
    """Return a text that matches a glob. It takes the first choice of `{a,b}` and of `@(a|b)`."""
    pattern = re.sub(r"(?<![\\$])\{([^{},]*),[^{}]*\}", r"\1", pattern)
    pattern = re.sub(r"(?<!\\)[@+?*]\(([^()|]*)[^()]*\)", r"\1", pattern)
    parts: list[str | _Gap] = []
    for token in re.findall(r"(?s)\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]])*+\]|.", pattern):
        if token[0] == "*":
            parts.append(_Gap("x ", required=False))
        elif token[0] == "[" and len(token) > 1:
            parts += regex_examples(re.sub(r"^\[!", "[^", token), 1) or [token]
        else:
            parts.append("x" if token == "?" else token[-1])
    return _join(parts) or ("x" if pattern else "")


@functools.lru_cache(maxsize=2048)
def _examples(pattern: str, limit: int) -> tuple[str, ...]:
    try:
        tree = _parse(pattern)
        goals = sorted(_goals(tree, {}, 1), key=lambda goal: goal[0])
        compiled = regex.compile(pattern)
    except (re.error, regex.error, ValueError, OverflowError, RecursionError):
        return ()
    texts: dict[str, None] = {}
    made: collections.Counter[tuple[int, int]] = collections.Counter()
    chance, failures = random.Random(0), 0
    with contextlib.suppress(TimeoutError, RecursionError):
        for _, goal in [(0, {}), *goals]:
            if goal and all(made[choice] for choice in goal.items()):
                continue
            for attempt in range(_ATTEMPTS):
                if len(texts) >= limit or failures >= _MAX_FAILURES:
                    break
                writer = _Writer(goal, made, chance if attempt else None)
                text = writer.text(tree)
                is_readable = len(text) <= _MAX_EXAMPLE and re.sub("[\n\t]", "", text).isprintable()
                if is_readable and compiled.search(text, timeout=_SECONDS):
                    texts[text] = None
                    made.update(writer.choices)
                    break
                failures += 1
    return tuple(sorted(texts, key=lambda text: not (text.strip() and text.isprintable())))


def _parse(pattern: str) -> Any:
    if len(pattern) > _MAX_PATTERN:
        raise OverflowError
    with warnings.catch_warnings(action="ignore"):
        if "[:" not in pattern:
            with contextlib.suppress(re.error):
                return _parser.parse(pattern)
        for extension, replacement in _EXTENSIONS.items():
            pattern = re.sub(extension, replacement, pattern)
        return _parser.parse(pattern)


def _goals(nodes: Any, path: _Choices, times: int) -> Iterator[tuple[int, _Choices]]:
    """Yield the choices that lead to each variant of the pattern, with a rank: alternatives come first."""
    if times > _MAX_REPEAT:
        raise OverflowError  # `regex` unrolls counted repeats.
    for node in nodes:
        name, value = node[0].name, node[1]
        if name == "BRANCH":
            for index, branch in enumerate(value[1]):
                yield 0, path | {id(node): index}
                yield from _goals(branch, path | {id(node): index}, times)
        elif name in _REPEATS:
            inside = path if value[0] else path | {id(node): 1}
            if not value[0] and value[1] == 1:
                yield 1, inside
            if value[1] == 1 or not _is_character(value[2]):
                yield from _goals(value[2], inside, times * max(value[0], 1))
            else:
                yield from _goals((), inside, times * value[0])
        elif name == "IN":
            # The parser also makes a class of a|b.
            yield from ((2, path | {id(node): index}) for index in range(len(_listed(node))))
        elif name in ("SUBPATTERN", "ASSERT", "ATOMIC_GROUP"):
            yield from _goals(value if name == "ATOMIC_GROUP" else value[-1], path, times)
        elif name in ("ASSERT_NOT", "GROUPREF_EXISTS"):
            for part in value[1:]:
                collections.deque(_goals(part or (), path, times), 0)


def _is_character(nodes: Any) -> bool:
    return len(nodes) == 1 and nodes[0][0].name in _CHARACTERS


def _listed(node: _Node) -> str:
    """Return the members of a class that only lists characters."""
    if node[0].name != "IN" or any(kind.name != "LITERAL" for kind, _ in node[1]):
        return ""
    return "".join(filter(str.isprintable, (chr(code) for _, code in node[1])))


@functools.lru_cache(maxsize=1024)
def _members(kind: Any, value: Any) -> str:
    """Return characters that a node matches, the most natural first."""
    if kind.name == "LITERAL":
        return chr(value)
    named = [item for _, item in value if isinstance(item, int | tuple)] if kind.name == "IN" else []
    candidates = _PREFERRED + "".join(chr(item[0] if isinstance(item, tuple) else item) for item in named)
    return "".join(_compiler.compile(_parser.SubPattern(_parser.State(), [(kind, value)])).findall(candidates))


def _allowed(node: _Node) -> str:
    return _members(node[0], tuple(node[1]) if node[0].name == "IN" else node[1])


class _Gap:
    """A wildcard. What fills it best depends on its neighbours."""

    def __init__(self, allowed: str, *, required: bool) -> None:
        self.allowed, self.required = allowed, required

    def fill(self, before: str, after: str) -> str:
        needs_name = (before in ("/", " ", "=") and after in ("", "/", ".")) or (not before and after in (".", "/"))
        if needs_name and "x" in self.allowed:
            return "x"
        if before.strip(" /.(\"'") and after.strip(" /.()\"'") and " " in self.allowed:
            return " "
        return self.allowed[:1] if self.required else ""


def _join(parts: list[str | _Gap]) -> str:
    text = ""
    for index, part in enumerate(parts):
        if isinstance(part, str):
            text += part
        else:
            following = (parts[later] for later in range(index + 1, len(parts)))
            text += part.fill(
                text[-1:], next((other[0] for other in following if other and isinstance(other, str)), "")
            )
    return text


class _Writer:
    """Writes one candidate: the most natural one, or with `chance` a random one, for when that does not match."""

    def __init__(
        self, goal: _Choices, made: collections.Counter[tuple[int, int]], chance: random.Random | None
    ) -> None:
        self.goal, self.made, self.chance = goal, made, chance
        self.choices: list[tuple[int, int]] = []
        self.parts: list[str | _Gap] = []
        self.groups: dict[int, str] = {}
        self.ahead = ""  # What lookaheads still want. Characters are taken from it where the pattern allows.

    def text(self, tree: Any) -> str:
        self.write(tree)
        before, after = (self.vary("", ["", "", "", " ", "x"]) for _ in range(2))
        if self.ahead:
            self.parts += [self.vary(_Gap(" ", required=False), [""]), self.ahead]
        return f"{before}{_join(self.parts)}{after}"

    def vary(self, usual: Any, others: Any) -> Any:
        return self.chance.choice(others) if self.chance and self.chance.random() < 0.5 else usual

    def choose(self, node: _Node, count: int) -> int:
        least_used = min(range(count), key=lambda index: self.made[id(node), index])
        choice: int = self.goal.get(id(node), self.vary(least_used, range(count)))
        self.choices.append((id(node), choice))
        return choice

    def write(self, nodes: Any) -> None:
        for node in nodes:
            name, value = node[0].name, node[1]
            if name in _CHARACTERS:
                self.character(node)
            elif name in _REPEATS:
                self.repeat(node)
            elif name == "BRANCH":
                self.write(value[1][self.choose(node, len(value[1]))])
            elif name == "ATOMIC_GROUP":
                self.write(value)
            elif name == "SUBPATTERN":
                start = len(self.parts)
                self.write(value[3])
                self.groups[value[0]] = _join(self.parts[start:])
            elif name == "GROUPREF":
                self.parts.append(self.groups.get(value, ""))
            elif name == "GROUPREF_EXISTS":
                self.write(value[1] if value[0] in self.groups else value[2] or ())
            elif name == "ASSERT":
                self.look(*value)
            elif name == "AT" and value.name == "AT_BOUNDARY":
                self.parts.append(self.vary("", ["", "", " ", "x"]))

    def character(self, node: _Node) -> None:
        allowed, listed = _allowed(node), _listed(node)
        if self.ahead and self.ahead[0] in allowed:
            character, self.ahead = self.ahead[0], self.ahead[1:]
        elif listed:
            character = listed[self.choose(node, len(listed))]
        else:
            # A dot that is not escaped is mostly meant as a dot.
            character = self.vary("." if node[0].name == "ANY" else allowed[:1], allowed[:8] or [""])
        self.parts.append(character)

    def repeat(self, node: _Node) -> None:
        least, most, body = node[1]
        if most > 1 and _is_character(body):
            allowed, count = _allowed(body[0]), 0
            if self.ahead and " " in allowed and self.ahead[0] in allowed:
                self.parts.append(_Gap(" ", required=False))
            while count < most and self.ahead and self.ahead[0] in allowed:
                self.character(body[0])
                count += 1
            least, most = max(least - count, 0), most - count
            if least <= 1 and most and not self.vary(False, [True]):
                self.parts.append(_Gap(allowed, required=bool(least)))
                return
        if not least and id(node) in self.goal:
            least = 1
        times = min(most, self.vary(least, [least, least + 1, least + 2]))
        if times:
            self.choices.append((id(node), 1))
        for _ in range(times):
            if len(self.parts) <= 2 * _MAX_EXAMPLE:
                self.write(body)

    def look(self, direction: int, body: Any) -> None:
        outer, ahead = self.parts, self.ahead
        self.parts, self.ahead = [], ""
        self.write(body)
        text, self.parts, self.ahead = _join(self.parts) + self.ahead, outer, ahead
        if direction > 0:
            self.ahead += f"{self.vary(' ', [''])}{text}" if ahead else text
        elif not _join(outer).endswith(text):
            outer.append(text)
