"""Records tests of values: operators, truthiness, the methods of strings, regular expressions and globs."""

from __future__ import annotations

import os

from .log import MAX_REPEATS, loaded, record, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .log import At

_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, dict, type({}.keys()), type({}.values()))
_MAX_SUBJECTS = 10
# Each operator as a step names it, and whether the step's result is the opposite of the operator's.
_OPERATORS = {"Eq": ("equals", False), "NotEq": ("equals", True), "Lt": ("less", False), "GtE": ("less", True)}
_OPERATORS.update(Gt=("greater", False), LtE=("greater", True), Is=("equals", False), IsNot=("equals", True))
_MIRRORED = {"less": "greater", "greater": "less", "equals": "equals"}
_REGEX_FLAGS = (("a", 256), ("i", 2), ("m", 8), ("s", 16), ("x", 64))

# The strings in the hook's code. They tell a pattern from a subject where the syntax does not.
literals: set[str] = set()


def compared(at: At, operator: str, subject: Any, pattern: Any, matched: bool | None) -> None:
    subject, pattern = text(subject), text(pattern)
    if subject is not None and pattern is not None:
        record("compared", at, operator=operator, subject=subject, pattern=pattern, matched=matched)


def members(collection: Any, limit: int = MAX_REPEATS) -> list[str]:
    """Return the scalars in a built-in collection, in an order that is the same in each run."""
    kind = next((kind for kind in _COLLECTIONS if issubclass(type(collection), kind)), None)
    if kind is None:
        return []
    items = kind.__iter__(collection)
    texts = [text(next(items)) for _ in range(min(kind.__len__(collection), 10 * limit))]
    found = [member for member in texts if member is not None]
    return (sorted(found) if kind in (set, frozenset) else found)[:limit]


def operator(at: At, name: str, left: Any, right: Any, lean: int, result: Any) -> None:
    """Record `left OP right`. `lean` is positive if the right side looks more like a constant, negative if less."""
    kind, is_negated = _OPERATORS[name]
    if type(result) is not bool:
        return
    if lean < 0 or (not lean and text(left) in literals and text(right) not in literals):
        left, right, kind = right, left, _MIRRORED[kind]
    if right is None and kind == "equals":
        truthy(at, left)
    elif type(left) is type(right) and type(left) in (list, tuple):
        for pair in zip(left[:_MAX_SUBJECTS], right):  # noqa: B905
            compared(at, kind, *pair, text(pair[0]) == text(pair[1]))
        if kind == "equals" and len(left) < len(right):
            compared(at, "prefix", " ".join(members(left)), " ".join(members(right)), False)
    else:
        compared(at, kind, left, right, result != is_negated)


def membership(at: At, item: Any, holder: Any, lean: int, result: bool) -> None:
    if issubclass(type(holder), (str, bytes)):
        if lean > 0 and text(item) not in literals:
            compared(at, "equals", item, holder, result)
        else:
            compared(at, "contains", holder, item, result)
    elif (word := text(item)) is not None:
        found = members(holder)
        if lean < 0 or (not lean and word in literals and not literals.issuperset(found)):
            # A constant is looked for among the parts of an input, as in `"--force" in words`.
            for member in [word] if result else found[:_MAX_SUBJECTS] or [""]:
                compared(at, "equals", member, word, member == word)
        else:
            for member in found:
                compared(at, "equals", word, member, member == word)


def overlap(at: At, left: Any, right: Any) -> None:
    """Record a test for common members of two collections."""
    subjects, patterns = members(left), members(right)
    if subjects and literals.issuperset(subjects) and not (patterns and literals.issuperset(patterns)):
        subjects, patterns = patterns, subjects
    for pattern in patterns:
        is_there = pattern in subjects
        compared(at, "equals", pattern if is_there else [*subjects, ""][0], pattern, is_there)


def truthy(at: At, value: Any) -> None:
    if type(value) in _COLLECTIONS:
        compared(at, "truthy", len(value) or "", "", bool(value))
    elif (subject := text(value)) is not None:
        compared(at, "truthy", subject, "", bool(value) if type(value) in (int, float, bool) else bool(subject))


def string_method(at: At, name: str, subject: str, patterns: Any) -> None:
    for pattern in patterns if type(patterns) is tuple else [patterns]:
        if name in ("startswith", "removeprefix"):
            compared(at, "prefix", subject, pattern, subject.startswith(pattern))
        elif name in ("endswith", "removesuffix"):
            compared(at, "suffix", subject, pattern, subject.endswith(pattern))
        elif pattern.strip():
            compared(at, "contains", subject, pattern, pattern in subject)


def regex(at: At, name: str, compiled: Any, subject: Any, result: Any) -> None:
    pattern = os.fsdecode(compiled.pattern)
    flags = "".join([letter for letter, bit in _REGEX_FLAGS if compiled.flags & bit])
    while pattern.startswith("(?") and pattern[2:].lstrip("aiLmsux").startswith(")"):
        pattern = pattern.partition(")")[2]
    if name in ("match", "fullmatch"):
        # In a verbose pattern, a comment would swallow the closing bracket.
        pattern = "\\A(?:" + pattern + ("\n)" if "x" in flags else ")") + ("\\Z" if name == "fullmatch" else "")
    elif name != "search":
        result = compiled.search(subject)
    compared(at, "regex", subject, f"(?{flags}){pattern}" if flags else pattern, result is not None)


def glob_filter(at: At, names: Any, pattern: str) -> None:
    for name in members(names, _MAX_SUBJECTS):
        compared(at, "glob", name, pattern, loaded("fnmatch").fnmatch(name, pattern))
