"""Reads the tests of `[ ]`, `[[ ]]`, `case` and `(( ))` as steps."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from dryrig.explore.languages.shell import patterns
from dryrig.explore.languages.shell.sites import Call, Case, Leaf, Probe, Test
from dryrig.explore.languages.shell.words import Piece
from dryrig.explore.observation import Compared, FileUsed, Line, Step, VariableRead

EQUALITIES = ("=", "==", "!=")
_NUMERIC = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}
_BINARY = frozenset({*EQUALITIES, *_NUMERIC, "=~", "<", ">", "-nt", "-ot", "-ef"})
_FILE_KINDS: dict[str, Literal["file", "folder"]] = {"-f": "file", "-s": "file", "-x": "file", "-d": "folder"}
_OPERAND = r"\$\{#?\w+(?::-\d+)?\}|\$#|\$?\w+"
_NUMBER = re.compile(r"\s*[-+]?\d{1,18}\s*", re.ASCII)


class Part(NamedTuple):
    """One test of several. `left` and `right` are indexes of words, and `right` is 0 if there is none."""

    operator: str
    left: int
    right: int
    is_negated: bool
    connective: str


def split(tokens: Sequence[str]) -> Iterator[Part]:
    at, is_negated, has_negated_group = 0, False, False
    while at < len(tokens):
        token = tokens[at]
        if at + 2 < len(tokens) and tokens[at + 1] in _BINARY and token not in ("&&", "||"):
            operator, left, right = tokens[at + 1], at, at + 2
        elif token in ("!", "(", ")", "&&", "||", "-a", "-o") and len(tokens) > 1:
            has_negated_group |= is_negated and token == "("
            is_negated, at = token == "!" and not is_negated, at + 1
            continue
        elif re.fullmatch("-[a-zA-Z]", token) and at + 1 < len(tokens):
            operator, left, right = token, at + 1, 0
        else:
            operator, left, right = "-n", at, 0
        at = (right or left) + 1
        connective = tokens[at] if at < len(tokens) else "]]"
        if set(tokens[at:]) == {")"}:
            connective = "" if has_negated_group else "]]"
        yield Part(operator, left, right, is_negated, connective)
        is_negated = False


def single_brackets(call: Call, argv: Sequence[str], kinds: str, folder: str) -> Iterator[Step]:
    tokens = argv[1:-1] if argv[0] == "[" else argv[1:]
    for operator, left, right, *_ in split(tokens or [""]):
        subject, other = tokens[left] if tokens else "", tokens[right] if right else ""
        if operator in EQUALITIES:
            if subject in call.literals and other not in call.literals:
                subject, other = other, subject
            yield Compared(at=call.at, operator="equals", subject=subject, pattern=other, matched=subject == other)
        else:
            yield from _simple(call.at, operator, subject, other, kinds[left + 1 : left + 2], folder)


def double_brackets(test: Test, status: int, kinds: str, values: Sequence[str], folder: str) -> Iterator[Step]:
    """`values` has "" for an operand that was not evaluated, and "=" before each other."""
    for leaf, following in zip(test.leaves, [*test.leaves[1:], None], strict=False):
        if not values[leaf.left]:
            continue
        subject = values[leaf.left][1:]
        right = [piece._replace(text=values[index][1:]) if piece.is_expansion else piece for piece, index in leaf.right]
        other = "".join(piece.text for piece in right)
        if leaf.operator == "=~":
            matched = _outcome(leaf, status, went_on=bool(following and values[following.left]))
            yield Compared(
                at=test.at, operator="regex", subject=subject, pattern=patterns.regex_of(right), matched=matched
            )
        elif leaf.operator not in EQUALITIES:
            yield from _simple(test.at, leaf.operator, subject, other, kinds[leaf.left : leaf.left + 1], folder)
        elif leaf.is_reversed and patterns.glob_of(right)[0] == "equals":
            yield Compared(at=test.at, operator="equals", subject=other, pattern=subject, matched=subject == other)
        else:
            yield _glob(test.at, subject, right)


def _outcome(leaf: Leaf, status: int, *, went_on: bool) -> bool | None:
    """Tell from what the shell did next whether a test held. Running the hook's pattern here could take for ever."""
    held = {"&&": went_on, "||": not went_on, "]]": status == 0}.get(leaf.connective)
    return None if held is None or status > 1 else held != leaf.is_negated


def case(site: Case, values: Sequence[str]) -> Iterator[Step]:
    variables = dict(zip(site.variables, values, strict=False))
    for at, pieces in site.patterns:
        filled = [piece._replace(text=variables[piece.variable]) if piece.is_expansion else piece for piece in pieces]
        if (step := _glob(at, values[-1][1:], filled)).pattern != "*" or step.operator != "glob":
            yield step


def _glob(at: Line, subject: str, pieces: Sequence[Piece]) -> Compared:
    operator, pattern = patterns.glob_of(pieces)
    if operator == "glob":
        matched: bool | None = fnmatch.fnmatchcase(subject, pattern)
    else:
        matched = holds(operator, subject, pattern)
    return Compared(at=at, operator=operator, subject=subject, pattern=pattern, matched=matched)


def holds(operator: str, subject: str, pattern: str) -> bool | None:
    outcomes = {"prefix": subject.startswith(pattern), "suffix": subject.endswith(pattern)}
    return (outcomes | {"equals": subject == pattern, "contains": pattern in subject}).get(operator)


def _simple(at: Line, operator: str, subject: str, other: str, kind: str, folder: str) -> Iterator[Step]:
    if operator in ("-n", "-z"):
        yield Compared(at=at, operator="truthy", subject=subject, matched=bool(subject))
    elif operator in _NUMERIC:
        if _NUMBER.fullmatch(other) and (not subject or _NUMBER.fullmatch(subject)):
            yield compare_numbers(at, _NUMERIC[operator], int(subject or 0), int(other))
    elif operator == "-v":
        yield VariableRead(at=at, name=subject, found=False)  # The decoder knows the environment.
    elif re.fullmatch("-[defrswxLhSp]|-[no]t", operator) and subject and kind:
        path = os.path.normpath(os.path.join(folder, subject))
        yield FileUsed(at=at, path=path, found=kind != "-", use="test", kind=_FILE_KINDS.get(operator, "any"))


def compare_numbers(at: Line, operator: str, left: float, right: float) -> Compared:
    """`a <= b` is recorded as `a > b` with the opposite outcome, and so on."""
    subject, pattern = str(left), str(right)
    if operator in ("<", ">="):
        return Compared(at=at, operator="less", subject=subject, pattern=pattern, matched=left < right)
    if operator in (">", "<="):
        return Compared(at=at, operator="greater", subject=subject, pattern=pattern, matched=left > right)
    return Compared(at=at, operator="equals", subject=subject, pattern=pattern, matched=left == right)


def _comparisons(expression: str) -> list[tuple[str, str, str]]:
    return re.findall(rf"(?:^|[(&|])\s*({_OPERAND})\s*([<>=!]=|[<>])\s*({_OPERAND})\s*(?=$|[)&|])", expression)


def number_probes(expression: str) -> Iterator[Probe]:
    for operand in dict.fromkeys(side for left, _, right in _comparisons(expression) for side in (left, right)):
        if not operand.isdecimal():
            word = operand if operand.startswith(("${", "$#")) else f"${{{operand.lstrip('$')}-}}"
            name = word.removeprefix("${#").removesuffix("}")
            yield Probe("number", operand, f'"=${{{name}+{word}}}"' if word.startswith("${#") else f'"={word}"')


def arithmetic(at: Line, expression: str, operands: Mapping[str, str]) -> Iterator[Step]:
    for left, operator, right in _comparisons(expression):
        first, second = operands.get(left, left) or "0", operands.get(right, right) or "0"
        if _NUMBER.fullmatch(first) and _NUMBER.fullmatch(second):
            yield compare_numbers(at, operator, int(first), int(second))
