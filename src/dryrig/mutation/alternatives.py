"""Whether runs used the alternative that a mutant lacks. A run can reach a pattern's line and never need it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from dryrig.explore.languages.shell.patterns import search
from dryrig.explore.observation import Compared
from dryrig.explore.run import Run
from dryrig.explore.solver import has_matched
from dryrig.mutation.code_operators import regex_alternatives

_QUOTED = re.compile(r"""(["'/])((?:\\.|(?!\1).)+)\1""")
_NOT_WORDS = re.compile(r"\[:\w+:\]|\\+[a-zA-Z]|\[[^\]]*\]|\(\?[a-z]+\)")
_FLAGS = re.compile(r"(?:\(\?[a-zA-Z]+\))*")


def users_of(alternative: str, runs: Iterable[Run]) -> dict[str, list[Run]]:
    """For each place in an observed pattern that may be this alternative, return the runs in which it matched."""
    found: dict[str, list[Run]] = {}
    for run in runs:
        for step in dict.fromkeys(run.observation.of(Compared)):
            for pattern in _places(alternative, step.pattern, step.operator == "regex"):
                is_used = has_matched(step) and (pattern == step.pattern or search(pattern, step.subject))
                # An input that holds many texts at once gets its answer from just one of them.
                found.setdefault(pattern, []).extend([run] if is_used and run.kind != "combined" else [])
    return found


@functools.lru_cache(maxsize=4096)
def _places(alternative: str, pattern: str, is_regex: bool) -> list[str]:
    """Return the pattern if it is the alternative, and for each part that is, a regex that matches only through it."""
    whole = {_essence(text) for text in (alternative, *(found[2] for found in _QUOTED.finditer(alternative)))}
    places = [pattern] if pattern and _essence(pattern) in whole else []
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    for start, end, _ in regex_alternatives(pattern) if is_regex else ():
        if _essence(pattern[start:end]) == _essence(alternative):
            marked = f"{pattern[len(flags) : start]}(?P<used>{pattern[start:end]}){pattern[end:]}"
            places.append(f"{flags}(?:{marked})(?(used)|(?!))")
    return places


def _essence(pattern: str) -> str:
    """Return what stays of a pattern in any language's quoting and syntax."""
    return " ".join(re.findall(r"[^\W_]+", _NOT_WORDS.sub(" ", pattern))) or re.sub(r"""[\\"']""", "", pattern)
