"""Searches with a user's regular expression, under a time limit.

Users write the syntax of `re`, which has no timeout. So a pattern that can backtrack is translated for the `regex`
library, which has one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, cast

from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten

MAX_SECONDS = 5.0
# A pattern that has timed out once must not cost the full limit again in each of a thousand trials.
_SECONDS_AFTER_A_TIMEOUT = 0.05
_timed_out: set[re.Pattern[str]] = set()

# The two engines disagree on these classes. In `regex`, for example, the variation selector of an emoji is `\w`.
_WORD = r"[\p{L}\p{N}_]"
_CLASSES = {r"\w": _WORD, r"\W": r"[^\p{L}\p{N}_]", r"\s": r"[\s\x1c-\x1f]", r"\S": r"[^\s\x1c-\x1f]"}
_BOUNDARIES = {
    r"\b": rf"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": rf"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_CHARACTER = r"\\N\{[^}]*\}|\\.|."
# A set, a comment, the start of a group with flags, a counted repeat, or one character.
_TOKEN = (
    rf"(?s)\[\^?+\]?+(?:\\.|[^\]\\])*\]|\(\?#(?:\\.|[^)\\])*\)|\(\?[a-z-]+:|\{{(?!\}})[0-9]*,?[0-9]*\}}|{_CHARACTER}"
)


class TimedPattern:
    """A compiled `re` pattern whose searches raise InvalidInput instead of exceeding the CPU time limit."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.pattern = pattern.pattern
        self._original = pattern

    def search(self, text: str) -> re.Match[str] | None:
        return cast("re.Match[str] | None", self._run("search", text))

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return cast("re.Match[str] | None", self._run("fullmatch", text))

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return cast("Iterator[re.Match[str]]", self._run("finditer", text))

    def _run(self, method: str, text: str) -> Any:
        timed = _compile_with_timeout(self._original)
        if timed is None:
            return getattr(self._original, method)(text)
        seconds = _SECONDS_AFTER_A_TIMEOUT if self._original in _timed_out else MAX_SECONDS
        try:
            result = getattr(timed, method)(text, timeout=seconds)
            return iter(list(result)) if method == "finditer" else result
        except (TimeoutError, MemoryError):
            _timed_out.add(self._original)
            raise InvalidInput(
                f"/{shorten(self.pattern, 80)}/ takes too long on {count(len(text), 'character')}; "
                "avoid a repeat inside a repeat, such as (a+)+, and several .* in a row"
            ) from None


@functools.lru_cache(maxsize=4096)
def _compile_with_timeout(pattern: re.Pattern[str]) -> Any:
    """Return the equivalent `regex` pattern, or None if there is no repeat or group that could backtrack."""
    if set(re.sub(r"(?s)\\.", "", pattern.pattern)).isdisjoint("*+?{("):
        return None
    import regex

    # Version 1 is needed for nested sets. Its full case folding is turned off, since `re` has none.
    flags = "".join(letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()])
    return regex.compile(f"(?V1{flags}-f){_translate(pattern.pattern, flags)}")


def _translate(source: str, flags: str) -> str:
    """Rewrite a valid `re` pattern so that it means the same to `regex`."""
    tokens, output, position = re.compile(_TOKEN), [], 0
    # The flags that are on in each open group.
    scopes = [set(flags)]
    while found := tokens.match(source, position):
        token, position = found[0], found.end()
        is_unicode = "a" not in scopes[-1]
        if token == "#" and "x" in scopes[-1]:
            position = f"{source}\n".index("\n", position)
            continue
        if token.startswith("(") and not token.startswith("(?#"):
            enabled, _, disabled = token.strip("(?:").partition("-")
            scopes.append(scopes[-1].union(enabled).difference(disabled, "a" if "u" in enabled else ""))
        elif token == ")":
            scopes.pop()
        elif token.startswith("["):
            token = _translate_set(token, _CLASSES if is_unicode else {})
        elif token == "{":
            # To `regex`, braces such as those in `id{s}` ask for a fuzzy match.
            token = r"\{"
        elif is_unicode:
            token = _CLASSES.get(token) or _BOUNDARIES.get(token, token)
        output.append(token)
    return "".join(output)


def _translate_set(source: str, classes: dict[str, str]) -> str:
    """Escape what `regex` would read as a nested set, a POSIX class or a set operator."""

    def translate(member: str) -> str:
        return re.escape(member) if len(member) == 1 else classes.get(member, member)

    opening = "[^" if source.startswith("[^") else "["
    ranges = re.findall(rf"(?s)({_CHARACTER})(?:-({_CHARACTER}))?", source[len(opening) : -1])
    return opening + "".join("-".join(translate(end) for end in ends if end) for ends in ranges) + "]"
