"""A scanner for undeclared secrets in text: keys of a well-known format, and values that follow a secret name."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.secrets.names import (
    STEMS,
    SecretHint,
    hint_of,
    is_paired_value,
    is_plain_word,
    is_secret,
    is_streamed_text,
)

# A mask is recognised by this many stars, so nothing shorter is masked.
MIN_MASK_LENGTH = 4

Span = tuple[int, int]

_STARTS_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
# Each pattern is filed under a substring of all its matches, which is faster to look for. Group 1 is the secret.
_KEY_FORMATS = {
    "sk-": _STARTS_A_WORD + r"(sk-[\w-]{20,})",
    "k_live_": r"([sr]k_live_\w{16,})",
    "k_test_": r"([sr]k_test_\w{16,})",
    "whsec_": r"(whsec_[\w+/=]{24,})",
    "gsk_": r"(gsk_\w{40,})",
    "xai-": r"(xai-\w{40,})",
    "hf_": _STARTS_A_WORD + r"(hf_[A-Za-z0-9]{30,})",
    "npm_": r"(npm_[A-Za-z0-9]{36,})",
    "AIza": r"(AIza[\w-]{35})",
    "glpat-": r"(glpat-[\w-]{20,})",
    "github_pat_": r"(github_pat_\w{30,})",
    **{f"gh{kind}_": rf"(gh{kind}_\w{{30,}})" for kind in "pousr"},
    "xox": r"(xox[abprs]-[\w-]{10,})",
    "AKIA": r"(AKIA[0-9A-Z]{16})",
    "eyJ": _STARTS_A_WORD + r"(eyJ[\w-]{8,1000}+\.eyJ[\w-]{8,}+\.[\w-]*)",
    "Bearer ": r"Bearer ([\w.~+/=-]{16,})",
    "hooks.slack.com/": r"hooks\.slack\.com/services/([\w/]+)",
    "PRIVATE KEY-----": r"PRIVATE KEY-----((?:[\w+/=\s]|\\[nr]){40,})",
    "curl ": r"curl [^\n]{0,500}?(?:-u|--user)[ =]\\?[\"']?[^\s:]{1,200}:([^\s\"'\\$]{4,})",
    "://": r"://([^\s/:@\"\\]{0,200}:[^\s/\"\\]{1,200}|[0-9a-f]{32})@",
}

_QUOTE = r"\\*+[\"']"
_BLANK = r"(?:[ \t]|\\t)"
# A name may be in quotes, in bold or in colour.
_CLOSING = rf"{_QUOTE}\]?|\*\*|(?:\x1b|\\u001b)\[[0-9;]{{0,9}}m"
# What follows a stem: the rest of the name, then an assignment sign or, after an option, a space or a comma.
_SEPARATOR = lazy_pattern(
    rf"""(?P<rest>[\w.-]{{0,60}}+)
    (?: (?P<closed>{_CLOSING})? (?P<sign>{_BLANK}*+(?:=>|>|:=|=(?!=)|:(?![:/]))) (?P<gap>{_BLANK}*+)
      | (?P<space>{_BLANK}++|(?P<comma>{_QUOTE},\ ?(?:b(?={_QUOTE}))?)) )""",
    re.VERBOSE | re.ASCII,
)
# A header or a variable may be [NAME, value], or {name: NAME, value: ...}.
_OPENS_A_PAIR = lazy_pattern(rf"(?:[(\[]b?|(?:[Nn]ame|[Kk]ey){_QUOTE}: ?){_QUOTE}\Z")
_START_OF_NAME = lazy_pattern(r"[\w.-]*\Z", re.ASCII)
_SCHEME = lazy_pattern(r"(?:Bearer|Basic|Token|Bot|ApiKey) +", re.IGNORECASE)
_QUOTED = lazy_pattern(r"""(\\{0,7}["'])(?![\s,;)\]}])((?:(?!\1)(?:\\.|[^\\\n])){0,8000}+)\1""")
_QUOTED_LINES = lazy_pattern(r"""(["'])(?![\s,;)\]}])((?:(?!\1)[^\\]){0,8000}+)\1(?=[\r\n]|\Z)""")
_OPENS_A_LIST, _COMMA = lazy_pattern(r"\[\s*"), lazy_pattern(r",\s*")
_OPENING = lazy_pattern(rf"(?:{_QUOTE}|`)?")
# Up to a space, an escaped line break, a closing quote or the next pair.
_BARE = lazy_pattern(r"""(?:(?!\\{1,7}[nrt"']|["'`](?!\w)|[&;,][\w.-]{1,60}=|&&|</)[^\s\x1b])*+""")
_REST_OF_LINE = lazy_pattern(r"""(?:(?!\\{1,7}[nr"]|"| #)[^\r\n])*+""")
_MORE_WORDS = lazy_pattern(r" +[^\W\d]")
_VARIABLE_LINE = lazy_pattern(r"[A-Za-z_]\w*=")
_CODE = lazy_pattern(
    r"(?:[A-Za-z_][A-Za-z_.]{0,60}+)?[(\[](?:[\"')\]]|[A-Za-z_ ]{1,60}+[,.=)\]])|\{[\s\\\"'}]|[\[{]\s|<[\w .-]{1,60}>"
    r"|(?:self|this|os|process|env|args|config|settings)\.[A-Za-z_]"
)
_NAME_WITH_SPACES = lazy_pattern("phrase|mnemonic|cookie", re.IGNORECASE)
# A harmless value may contain a secret, but rescanning every long value would take quadratic time.
_MAX_RESCANNED_LENGTH = 1000

_SIGN = re.compile("[=:>\"']|--")
_MIN_KEY_LENGTH = 15

# `may_hold_secrets` remembers the fragments of JSON that it has found clean, with their digits normalised.
_NEXT_OBJECT, _NEXT_ITEM = b'{"', b',"'
_DIGITS_ALIKE = bytes.maketrans(b"23456789", b"11111111")
_MAX_CACHED_ITEMS = 10_000
_MAX_CACHED_LENGTH = 600
_MIN_NEW_BYTES_TO_CACHE = 250
_clean_items: set[bytes] = set()


def secret_spans(text: str) -> list[Span]:
    """Return the spans of `text` that hold a key of a well-known format, or the value of a secret name."""
    return [] if is_plain_text(text) else [*_known_key_spans(text), *_named_value_spans(text)]


def is_plain_text(text: str) -> bool:
    """Return whether `text` can hold no secret, as it has no assignment sign and no word as long as a key."""
    return not _SIGN.search(text) and max(map(len, text.split()), default=0) < _MIN_KEY_LENGTH


def may_hold_secrets(encoded: bytes) -> bool:
    """Scan encoded JSON quickly. False means that no string in it has a secret span and no key is a secret name."""
    # The lines of a run differ mostly in their numbers, and splitting a line is much faster than searching it.
    objects = _uncached(encoded.translate(_DIGITS_ALIKE).split(_NEXT_OBJECT))
    items = _uncached(_NEXT_ITEM.join(objects).split(_NEXT_ITEM))
    new = _NEXT_ITEM.join([*items, b""])
    text = new.decode()
    if any(_known_key_spans(text)) or any(_secret_names(text)):
        return True
    # A small remainder is just ids, which will not recur.
    if len(new) > _MIN_NEW_BYTES_TO_CACHE:
        if len(_clean_items) > _MAX_CACHED_ITEMS:
            _clean_items.clear()
        _clean_items.update([piece for piece in objects + items if len(piece) <= _MAX_CACHED_LENGTH])
    return False


def _uncached(pieces: list[bytes]) -> list[bytes]:
    return list(itertools.filterfalse(_clean_items.__contains__, pieces))


def masked(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with the spans, which may overlap, replaced by as many stars."""
    pieces, covered = [], 0
    for start, end in sorted(spans):
        if end > covered:
            pieces += [text[covered:start], "*" * (end - max(start, covered))]
            covered = end
    return "".join([*pieces, text[covered:]])


def _known_key_spans(text: str) -> Iterator[Span]:
    for start in filter(text.__contains__, _KEY_FORMATS):
        yield from (found.span(1) for found in re.finditer(_KEY_FORMATS[start], text))


def _secret_names(text: str) -> Iterator[tuple[str, int, re.Match[str]]]:
    """Yield each secret name that is followed by a separator, with its position and that separator."""
    # Non-ASCII letters are replaced first, because lowering some of them would shift the positions.
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").lower().decode()
    for stem in filter(lowered.__contains__, STEMS):
        at = lowered.find(stem)
        while at >= 0:
            separator = _SEPARATOR.match(text, at)
            if separator and (found := _name_around(text, at, separator)):
                yield *found, separator
            at = lowered.find(stem, separator.end("rest") if separator else at + 1)


def _name_around(text: str, at: int, separator: re.Match[str]) -> tuple[str, int] | None:
    """Return the whole name around the stem at `at` and its position, if it introduces a secret value."""
    if separator["space"] and not separator["comma"] and text.find("--", max(at - 60, 0), at) < 0:
        return None
    before = _START_OF_NAME.search(text, max(at - 60, 0), at)
    start = before.start() if before else at
    if start < at and text[start - 1 : start] == "\\" and text[start] in "nrt":
        start += 1
    name = text[start : separator.end("rest")]
    is_pair = separator["comma"] and _OPENS_A_PAIR.search(text, max(start - 20, 0), start)
    if separator["space"] and not name.startswith("--") and not is_pair:
        return None
    if (separator["sign"] or "").strip() == ">" and text[start - 1 : start] != "<":
        return None
    # In a connection string, PWD is a password, not a folder.
    if name == "PWD" and text[start - 1 : start] == ";":
        name = "Pwd"
    if name == "PASS" and separator["sign"] == "=":
        name = "Pass"
    return None if hint_of(name) is SecretHint.NONE else (name, start)


def _named_value_spans(text: str) -> Iterator[Span]:
    """Yield the span of each secret value that follows a secret name."""
    covered = 0
    for name, start, separator in sorted(_secret_names(text), key=lambda found: found[1]):
        if start < covered:
            continue
        spans = list(_quoted_values(text, separator))
        if separator["comma"] and not name.startswith("--"):
            spans = [span for span in spans if is_paired_value(text[span[0] : span[1]])]
        elif not spans and (bare := _bare_value(text, name, start, separator)):
            spans = [bare]
        for span in spans:
            value = text[span[0] : span[1]]
            is_streamed = separator["closed"] and is_streamed_text(name, value)
            if len(value) >= MIN_MASK_LENGTH and is_secret(name, value) and not is_streamed:
                covered = span[1]
                yield span
            elif len(value) > _MAX_RESCANNED_LENGTH and not separator["closed"]:
                covered = span[1]


def _quoted_values(text: str, separator: re.Match[str]) -> Iterator[Span]:
    """Yield the span of the quoted value after a separator, or of each quoted value in a list."""
    opened = _OPENS_A_LIST.match(text, separator.end())
    found = _QUOTED.match(text, (opened or separator).end())
    if not found and separator["sign"] == "=":
        found = _QUOTED_LINES.match(text, separator.end())
    while found:
        scheme = _SCHEME.match(text, found.start(2), found.end(2))
        yield scheme.end() if scheme else found.start(2), found.end(2)
        comma = _COMMA.match(text, found.end()) if opened else None
        found = _QUOTED.match(text, comma.end()) if comma else None


def _bare_value(text: str, name: str, name_start: int, separator: re.Match[str]) -> Span | None:
    """Return the span of the unquoted value after a separator, unless it is code or prose."""
    sign = separator["sign"] or ""
    # `NAME= next` gives NAME no value, and `file.key:12` is a file and line.
    if (sign == "=" and separator["gap"]) or (
        sign == ":" and not separator["gap"] and not separator["closed"] and "." in name
    ):
        return None
    start = _end_of(_OPENING, text, separator.end())
    scheme = _SCHEME.match(text, start)
    start = scheme.end() if scheme else start
    # A password may look like a call. Code seldom has NAME=call() in capitals and without spaces.
    is_variable = sign == "=" and name.isupper() and not text.startswith("<", start)
    if (not is_variable and _CODE.match(text, start)) or (separator["space"] and text.startswith("-", start)):
        return None
    # In these cases the value may contain spaces.
    takes_line = _is_in_env_output(text, name_start) if sign == "=" else sign == ":" and _NAME_WITH_SPACES.search(name)
    value = text[start : _end_of(_REST_OF_LINE if takes_line else _BARE, text, start)].rstrip()
    if separator["closed"] or sign != "=":
        value = value.rstrip(",;)]}")
    end = start + len(value)
    if sign == ">" and not text.startswith("</", end):
        return None
    if sign not in ("=", ">") and not scheme and is_plain_word(value) and _is_prose(text, name, name_start, end, sign):
        return None
    return start, end


def _is_prose(text: str, name: str, start: int, end: int, sign: str) -> bool:
    """Return whether a word follows the name only by chance, as in "Invalid token: expected a name"."""
    if not sign:
        return not name.lower().endswith(("password", "passwd", "pass", "pwd")) and bool(_MORE_WORDS.match(text, end))
    if _MORE_WORDS.match(text, end):
        return True
    follows_a_word = text[max(start - 2, 0) : start].rstrip(" ")[-1:].isalpha()
    return follows_a_word and name.isalpha() and name.islower() and not name.startswith("pass")


def _is_in_env_output(text: str, start: int) -> bool:
    """Return whether the name starts a line next to another `NAME=` line, as `env` prints."""
    if start and text[start - 1] != "\n":
        return False
    previous = text.rfind("\n", 0, max(start - 1, 0)) + 1
    following = text.find("\n", start) + 1
    return any(_VARIABLE_LINE.match(text, line) for line in (previous, following or start) if line != start)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
