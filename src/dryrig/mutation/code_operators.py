"""The operators that change code. Each yields its breaks of one piece of code, in any language."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dryrig.audit.fixes.changes import Conflict, applied
from dryrig.audit.fixes.replacements import Span
from dryrig.core.text import shorten
from dryrig.explore.languages.shell.words import UNKNOWN
from dryrig.mutation.languages import READERS
from dryrig.mutation.languages.sites import WRAPPER, Site, Sites, String

# What is changed in words, with {} for the code, and where.
Break = tuple[str, Site]
CodeOperator = Callable[[Sites], Iterator[Break]]
CODE_OPERATORS: dict[str, CodeOperator] = {}

_DENY = re.compile(r"""\A(deny)\Z|(?:[dD]ecision|behavior)\\*["']?\s*:\s*\\*["'](deny)\\*["']""")
_WRAPPED = re.compile(rf"""(?:\\*["'])?{WRAPPER}(?:\\*["'])?\s*:\s*\{{""")
_CLASS = r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]"
_REGEX_TOKENS = {
    "regex": re.compile(
        rf"(?P<flags>\(\?[a-zA-Z]+\))|(?P<open>\((?:\?(?:P?<\w+>|<?[=!]|[a-z-]*:|>))?)|(?P<close>\))|(?P<bar>\|)"
        rf"|{_CLASS}|\\."
    ),
    "basic": re.compile(rf"(?P<open>\\\()|(?P<close>\\\))|(?P<bar>\\\|)|{_CLASS}|\\."),
}


class CodeChange(NamedTuple):
    """One break. `text` returns the whole changed code, or None if that is not valid."""

    operator: str
    offset: int
    change: str
    subject: str
    text: Callable[[], str | None]


def code_changes(language: str, text: str, path: str = "") -> Iterator[CodeChange]:
    """Yield the breaks of a file or a command line, and of the inline programs in it."""
    sites = READERS[language](text, path)
    for operator, change, site, is_valid in _breaks(sites):
        code = " ".join(text[site.start : site.end].split())
        changed = functools.partial(_changed, sites, site.spans, is_valid)
        yield CodeChange(operator, site.start, change.format(shorten(code, 70)), code, changed)


def _breaks(sites: Sites) -> Iterator[tuple[str, str, Site, Callable[[], bool]]]:
    """Yield each break with its operator, and a test that the inline program which it is in, if any, stays valid."""
    for name, operator in CODE_OPERATORS.items():
        yield from ((name, change, site, lambda: True) for change, site in operator(sites))
    for language, program in sites.programs:
        inner = READERS[language](program.value)
        for name, change, site, is_valid in _breaks(inner):
            stays_valid = functools.partial(_changed, inner, site.spans, is_valid)
            yield name, change, _in_code(program, site), lambda test=stays_valid: test() is not None  # type: ignore[misc]


def _changed(sites: Sites, spans: tuple[Span, ...], is_valid_inside: Callable[[], bool]) -> str | None:
    try:
        text = applied(sites.text, set(spans))
    except Conflict:
        return None
    start, end = sites.part_around(min(span.start for span in spans), max(span.end for span in spans))
    part = text[start : end + len(text) - len(sites.text)]
    return text if text != sites.text and is_valid_inside() and sites.is_valid(part) else None


def _in_code(string: String, site: Site) -> Site:
    return Site(string.places[site.start][0], string.places[site.end - 1][1], string.in_code(site.spans))


def _operator(name: str) -> Callable[[CodeOperator], CodeOperator]:
    return lambda function: CODE_OPERATORS.setdefault(name, function)


@_operator("exit-2-to-1")
def exit_2_to_1(sites: Sites) -> Iterator[Break]:
    """The hook exits with 1, which blocks nothing, where it exited with 2."""
    return (("exit with 1 instead of 2", site) for site in sites.blocking_statuses)


@_operator("deny-to-ask")
def deny_to_ask(sites: Sites) -> Iterator[Break]:
    """The hook asks where it denied."""
    for string in sites.strings:
        for found in _DENY.finditer(string.value) if string.role == "text" else ():
            yield "ask instead of deny", _in_code(string, Site.replacing(*found.span(found.lastindex or 0), "ask"))


@_operator("unnest-context")
def unnest_context(sites: Sites) -> Iterator[Break]:
    """The keys of `hookSpecificOutput` move to the top of the answer, where the CLI ignores them."""
    change = f"move the keys of {WRAPPER} to the top level"
    yield from ((change, site) for site in sites.wrappers)
    for string in sites.strings:
        for found in _WRAPPED.finditer(string.value):
            depth = 1
            for brace in re.compile("[{}]").finditer(string.value, found.end()):
                depth += 1 if brace[0] == "{" else -1
                if not depth:
                    spans = Span(*found.span(), ""), Span(*brace.span(), "")
                    yield change, _in_code(string, Site(*found.span(), spans))
                    break


@_operator("drop-alternative")
def drop_alternative(sites: Sites) -> Iterator[Break]:
    """A regex, a `case` or a list of patterns loses one alternative."""
    yield from (("remove the pattern `{}`", site) for site in sites.members)
    for string in sites.strings:
        for site in regex_alternatives(string.value, string.role) if string.role in _REGEX_TOKENS else ():
            if string.value[site.start : site.end] != UNKNOWN:
                yield "remove the alternative `{}`", _in_code(string, site)


@_operator("negate-condition")
def negate_condition(sites: Sites) -> Iterator[Break]:
    """A condition has the opposite result."""
    return (("negate `{}`", site) for site in sites.conditions)


def regex_alternatives(pattern: str, flavor: str = "regex") -> Iterator[Site]:
    """Yield each alternative at any depth, with the edit that removes it and one bar beside it."""
    # For each open group, the spans of its opening and of its bars.
    groups = [[(0, 0)]]
    closed = []
    for token in _REGEX_TOKENS[flavor].finditer(pattern):
        if token.lastgroup == "flags" and groups[-1] == [(0, 0)]:
            groups[-1] = [token.span()]
        elif token.lastgroup == "open":
            groups.append([token.span()])
        elif token.lastgroup == "bar":
            groups[-1].append(token.span())
        elif token.lastgroup == "close" and len(groups) > 1:
            closed.append([*groups.pop(), token.span()])
    for marks in [*closed, [*groups[0], (len(pattern), len(pattern))]]:
        for index in range(len(marks) - 1) if len(marks) > 2 else ():
            before, after = marks[index], marks[index + 1]
            removed = Span(before[0], after[0], "") if index else Span(before[1], after[1], "")
            if pattern[before[1] : after[0]].strip():
                yield Site(before[1], after[0], (removed,))
