"""Finding secrets in text that nobody declared: by a well-known shape, or by the name that stands before them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.secret_names import STEMS, Hint, hint_of, is_paired_value, is_plain_word, is_secret, is_streamed_text

# A mask is known by this many stars, so nothing shorter is masked.
MIN_MASK_LENGTH = 4

Span = tuple[int, int]

_STARTS_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
# Each match holds the pattern's key, which is looked for first because that is much quicker. The group is the secret.
_SHAPES = {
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
# A name may stand in quotes, in bold or in colour.
_CLOSING = rf"{_QUOTE}\]?|\*\*|(?:\x1b|\\u001b)\[[0-9;]{{0,9}}m"
# What follows a stem: the rest of the name, and then a sign or, for a command's option, a space or the next item.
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
# A value that is no secret may hold one. Reading every long one again would take quadratic time.
_LONGEST_READ_AGAIN = 1000

_SIGN = re.compile("[=:>\"']|--")
_SHORTEST_SHAPE = 15
_NEXT_OBJECT, _NEXT_ITEM = b'{"', b',"'
_DIGITS_ALIKE = bytes.maketrans(b"23456789", b"11111111")
_MOST_CLEAN_ITEMS, _LONGEST_CLEAN_ITEM, _SHORT = 10_000, 600, 250
_clean_items: set[bytes] = set()


def secret_spans(text: str) -> list[Span]:
    """Where `text` holds a key of a well-known shape, or the value of a secret name."""
    return [] if is_plain_text(text) else [*_shaped(text), *_named(text)]


def is_plain_text(text: str) -> bool:
    """Whether it has neither a sign that could follow a name, nor a word as long as the shortest key of a shape."""
    return not _SIGN.search(text) and max(map(len, text.split()), default=0) < _SHORTEST_SHAPE


def may_hold_secrets(encoded: bytes) -> bool:
    """A quick look at JSON. If it says no, none of its strings has a secret span and none of its keys is secret."""
    # The lines of a run are mostly alike but for their numbers, and splitting one is much quicker than searching it.
    objects = _not_known_to_be_clean(encoded.translate(_DIGITS_ALIKE).split(_NEXT_OBJECT))
    items = _not_known_to_be_clean(_NEXT_ITEM.join(objects).split(_NEXT_ITEM))
    new = _NEXT_ITEM.join([*items, b""])
    text = new.decode()
    if any(_shaped(text)) or any(_names(text)):
        return True
    # Little that is new is a few ids, which will not come again.
    if len(new) > _SHORT:
        if len(_clean_items) > _MOST_CLEAN_ITEMS:
            _clean_items.clear()
        _clean_items.update([piece for piece in objects + items if len(piece) <= _LONGEST_CLEAN_ITEM])
    return False


def _not_known_to_be_clean(pieces: list[bytes]) -> list[bytes]:
    return list(itertools.filterfalse(_clean_items.__contains__, pieces))


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if end > done:
            pieces += [text[done:start], "*" * (end - max(start, done))]
            done = end
    return "".join([*pieces, text[done:]])


def _shaped(text: str) -> Iterator[Span]:
    for start in filter(text.__contains__, _SHAPES):
        yield from (found.span(1) for found in re.finditer(_SHAPES[start], text))


def _names(text: str) -> Iterator[tuple[str, int, re.Match[str]]]:
    """Each secret name that a separator follows, with its start and that separator."""
    # As bytes, since some letters change their length with their case.
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").lower().decode()
    for stem in filter(lowered.__contains__, STEMS):
        at = lowered.find(stem)
        while at >= 0:
            after = _SEPARATOR.match(text, at)
            if after and (found := _name_around(text, at, after)):
                yield *found, after
            at = lowered.find(stem, after.end("rest") if after else at + 1)


def _name_around(text: str, at: int, after: re.Match[str]) -> tuple[str, int] | None:
    if after["space"] and not after["comma"] and text.find("--", max(at - 60, 0), at) < 0:
        return None
    before = _START_OF_NAME.search(text, max(at - 60, 0), at)
    start = before.start() if before else at
    if start < at and text[start - 1 : start] == "\\" and text[start] in "nrt":
        start += 1
    name = text[start : after.end("rest")]
    is_pair = after["comma"] and _OPENS_A_PAIR.search(text, max(start - 20, 0), start)
    if after["space"] and not name.startswith("--") and not is_pair:
        return None
    if (after["sign"] or "").strip() == ">" and text[start - 1 : start] != "<":
        return None
    # In a connection string, PWD is no folder.
    if name == "PWD" and text[start - 1 : start] == ";":
        name = "Pwd"
    if name == "PASS" and after["sign"] == "=":
        name = "Pass"
    return None if hint_of(name) is Hint.NONE else (name, start)


def _named(text: str) -> Iterator[Span]:
    done = 0
    for name, start, after in sorted(_names(text), key=lambda found: found[1]):
        if start < done:
            continue
        spans = list(_quoted_values(text, after))
        if after["comma"] and not name.startswith("--"):
            spans = [span for span in spans if is_paired_value(text[span[0] : span[1]])]
        elif not spans and (bare := _bare_value(text, name, start, after)):
            spans = [bare]
        for span in spans:
            value = text[span[0] : span[1]]
            is_streamed = after["closed"] and is_streamed_text(name, value)
            if len(value) >= MIN_MASK_LENGTH and is_secret(name, value) and not is_streamed:
                done = span[1]
                yield span
            elif len(value) > _LONGEST_READ_AGAIN and not after["closed"]:
                done = span[1]


def _quoted_values(text: str, after: re.Match[str]) -> Iterator[Span]:
    """The value in quotes, or each of a list of them."""
    opened = _OPENS_A_LIST.match(text, after.end())
    found = _QUOTED.match(text, (opened or after).end())
    if not found and after["sign"] == "=":
        found = _QUOTED_LINES.match(text, after.end())
    while found:
        scheme = _SCHEME.match(text, found.start(2), found.end(2))
        yield scheme.end() if scheme else found.start(2), found.end(2)
        comma = _COMMA.match(text, found.end()) if opened else None
        found = _QUOTED.match(text, comma.end()) if comma else None


def _bare_value(text: str, name: str, name_start: int, after: re.Match[str]) -> Span | None:
    sign = after["sign"] or ""
    # `NAME= next` gives NAME no value, and `file.key:12` is a place.
    if (sign == "=" and after["gap"]) or (sign == ":" and not after["gap"] and not after["closed"] and "." in name):
        return None
    start = _end_of(_OPENING, text, after.end())
    scheme = _SCHEME.match(text, start)
    start = scheme.end() if scheme else start
    # A password may look like a call. Code seldom has NAME=call() in capitals and without spaces.
    is_variable = sign == "=" and name.isupper() and not text.startswith("<", start)
    if (not is_variable and _CODE.match(text, start)) or (after["space"] and text.startswith("-", start)):
        return None
    takes_line = _is_in_a_listing(text, name_start) if sign == "=" else sign == ":" and _NAME_WITH_SPACES.search(name)
    value = text[start : _end_of(_REST_OF_LINE if takes_line else _BARE, text, start)].rstrip()
    if after["closed"] or sign != "=":
        value = value.rstrip(",;)]}")
    end = start + len(value)
    if sign == ">" and not text.startswith("</", end):
        return None
    if sign not in ("=", ">") and not scheme and is_plain_word(value) and _is_prose(text, name, name_start, end, sign):
        return None
    return start, end


def _is_prose(text: str, name: str, start: int, end: int, sign: str) -> bool:
    """As in "Invalid token: expected a name", where a plain word follows a name by chance."""
    if not sign:
        return not name.lower().endswith(("password", "passwd", "pass", "pwd")) and bool(_MORE_WORDS.match(text, end))
    if _MORE_WORDS.match(text, end):
        return True
    follows_a_word = text[max(start - 2, 0) : start].rstrip(" ")[-1:].isalpha()
    return follows_a_word and name.isalpha() and name.islower() and not name.startswith("pass")


def _is_in_a_listing(text: str, start: int) -> bool:
    """Whether the name starts a line beside another `NAME=`, as `env` prints them. A value may then hold spaces."""
    if start and text[start - 1] != "\n":
        return False
    previous = text.rfind("\n", 0, max(start - 1, 0)) + 1
    following = text.find("\n", start) + 1
    return any(_VARIABLE_LINE.match(text, line) for line in (previous, following or start) if line != start)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
