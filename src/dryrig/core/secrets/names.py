"""The heuristics that decide, from a name and its value, whether the value is a secret."""

from __future__ import annotations

import enum
import functools
import itertools
import os
import re

from dryrig.core.patterns.lazy import lazy_pattern

# Every secret name contains one of these, in lower case.
STEMS = (
    *("key", "token", "secret", "pass", "pw", "psw", "auth", "cred", "cookie", "dsn", "conn"),
    *("jwt", "bearer", "psk", "_pat", "-pat", "sig", "salt", "webhook", "mnemonic"),
)


class SecretHint(enum.Enum):
    """How strongly a name suggests that its value is a secret."""

    NONE = enum.auto()
    # Such as `key` and `auth`, which ordinary data uses too. The value decides.
    WEAK = enum.auto()
    # Such as `product_key`, `token_symbol` and `credentials`. The value is a secret unless it reads as words.
    LIKELY = enum.auto()
    STRONG = enum.auto()


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Each of these is matched against one word, which may be several run together, as in PGPASSWORD.
_STRONG = lazy_pattern(
    r".*(?:pa?ss?w(?:o?r)?d|pass(?:phrase|code)|apikey).*"
    r"|.*(?:pss?w|passw|authorization|dsn|jwt|connectionstring|connstr(?:ing)?)"
    r"|creds?|psk|pword|mnemonic"
)
_SECRET = lazy_pattern(r".*secret(?!ar|[ie]|ly).*")
_LIKELY = lazy_pattern(r".*(?:credential.*|cookies?)")
_ENDING = lazy_pattern(r"(?P<start>.*?)(?P<end>key|token|pass|pwd|pw)(?P<plural>s?)")
_WEAK = lazy_pattern(r".*auth|bearer|sig|signature|salt|webhook")
# The prefixes that make `key` a credential, unlike those of `monkey` and `hotkey`.
_KINDS_OF_KEY = lazy_pattern(
    r".*(?:api|access|private|priv|auth|app|master|signing|encryption|license|licence|client|service|admin|ssh|gpg"
    r"|secret|session|subscription)"
)
_KINDS_OF_TOKENS = ("api", "access", "auth", "refresh", "bearer", "session")
# For each ending, the preceding words that make it harmless, as in `sort_key` and `max_token`.
_HARMLESS_BEFORE = {
    "key": _word_set(
        "sort order group cache primary foreign partition range row column field lookup index unique composite "
        "public pub idempotency object s map dict hot short shortcut translation issue project routing metadata "
        "query"
    ),
    "token": _word_set("max min num page next continuation stop eos bos pad unk first last per cancellation"),
    "pass": _word_set(
        "by com encom sur tres over under multi low high band first second single one two must should did all not "
        "to render boarding day season test tests check checks"
    ),
    "pwd": _word_set("old"),
}
# Last words that make a name describe a secret, as in TOKEN_FILE, or that are the extension of a source file.
_ABOUT = _word_set(
    "file filename path dir folder name names type kind length len size count limit budget usage rate ratio ttl "
    "timeout expiry expires expiration at ms seconds method mode format algorithm prefix field label "
    "description title hint policy enabled required helper command provider scope scopes status error url uri "
    "endpoint host domain region arn username email stdin points findings features takeaways py sh js ts md go "
    "rs rb html"
)
_NO_VALUE = lazy_pattern(
    r"true|false|null|none|undefined|unset|empty|missing|required|optional|invalid|expired|enabled|disabled|string"
    r"|include|same-origin|omit|bearer|basic",
    re.IGNORECASE,
)
_PLACEHOLDER = lazy_pattern(r"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$[{(].*|\{[\w .{}-]*\}|<[\w .-]*>|%\w+%|[*.]+", re.DOTALL)
_PATH = lazy_pattern(r"(?:~|\.\.?)?(?:/[a-z0-9_.-]+){2,}/?")
_PLAIN_WORD = lazy_pattern(r"\W*(?:[^\W\d_][^\W\dA-Z_]{0,15}|[A-Z]{2,8})\W*")
_NUMBER = lazy_pattern(r"\d{1,4}|\d+\.\d+")
_IDENTIFIER = lazy_pattern(r"[a-z]+(?:[._][a-z]+|[A-Z][a-z]+)*")
_CALLED_SECRET = lazy_pattern("secret|passw|token|key", re.IGNORECASE)
_RANDOM = lazy_pattern(r"(?=.*\d)(?=.*[A-Za-z])\S{8,}|(?=.*[a-z][A-Z]{2})\S{16,}|(?:Basic|Bearer) \S{8,}")


@functools.lru_cache(maxsize=4096)
def hint_of(name: str) -> SecretHint:
    """Return what a name suggests about its value, in any spelling: `DB_PASS`, `clientSecret` or `x-api-key`."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or len(name) > 100 or "/" in name or name in ("PWD", "PASS"):
        return SecretHint.NONE
    if words[-2:] in (["webhook", "url"], ["secret", "url"], ["connection", "string"], ["conn", "str"]):
        return SecretHint.STRONG
    if is_about_a_secret(name):
        return SecretHint.NONE
    # The last word says what the value is: a `client_secret` is a secret, and a `secret_ingredient` an ingredient.
    last = len(words) - (2 if words[-1] in ("value", "string") else 1)
    pairs = enumerate(itertools.pairwise(["", *words]))
    hints = {_hint_of_word(word, before, is_last=index == last) for index, (before, word) in pairs}
    if SecretHint.STRONG in hints or (len(words) > 1 and words[-1] == "pat"):
        return SecretHint.STRONG
    if SecretHint.LIKELY in hints:
        # Capitals mark a variable.
        return SecretHint.STRONG if name.isupper() else SecretHint.LIKELY
    if SecretHint.WEAK in hints or _WEAK.fullmatch(words[-1]):
        return SecretHint.STRONG if name.isupper() and words[-1] in ("key", "auth") else SecretHint.WEAK
    return SecretHint.NONE


def is_about_a_secret(name: str) -> bool:
    """Return whether the name only describes a secret, as `type` and `TOKEN_FILE` do, so its value is harmless."""
    words = _WORD.findall(name)
    # `PASSWORD_ADMIN_USER` is that user's password.
    return name.lower() == "user" or (bool(words) and words[-1].lower() in _ABOUT)


def _hint_of_word(word: str, before: str, *, is_last: bool) -> SecretHint:
    if _STRONG.fullmatch(word):
        return SecretHint.STRONG
    if _SECRET.fullmatch(word):
        return SecretHint.STRONG if is_last or _KINDS_OF_KEY.fullmatch(before) else SecretHint.LIKELY
    if _LIKELY.fullmatch(word):
        return SecretHint.LIKELY
    found = _ENDING.fullmatch(word)
    if not found:
        return SecretHint.NONE
    end, qualifier = found["end"], found["start"] or before
    if qualifier in _HARMLESS_BEFORE.get(end, ()):
        return SecretHint.NONE
    if end == "key":
        if _KINDS_OF_KEY.fullmatch(qualifier):
            return SecretHint.STRONG
        if found["start"]:
            return SecretHint.WEAK if len(found["start"]) > 4 else SecretHint.NONE
        return SecretHint.LIKELY if qualifier else SecretHint.WEAK
    if end == "token" and qualifier in _KINDS_OF_TOKENS:
        return SecretHint.STRONG
    if found["plural"]:
        return SecretHint.NONE
    return SecretHint.STRONG if is_last or end in ("pwd", "pw") else SecretHint.LIKELY


def is_secret(name: str, value: str, hint: SecretHint | None = None) -> bool:
    """Return whether `value`, found under `name`, is a secret. `hint` overrides the name's own hint."""
    hint = hint or hint_of(name)
    if hint is SecretHint.NONE or not value.strip() or _NO_VALUE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    # A path to a key is not the key.
    if _PATH.fullmatch(value) or (value.startswith("/") and (name.lower() == "pwd" or os.path.exists(value))):
        return False
    if hint is SecretHint.LIKELY:
        return not _reads_as_words(value)
    return hint is SecretHint.STRONG or bool(_RANDOM.fullmatch(value))


def _reads_as_words(value: str) -> bool:
    """Return whether `value` is prose, or a name such as `running-shoes` or `USDC`."""
    if len(words := value.split()) > 1:
        return "=" not in value and not any(map(_RANDOM.fullmatch, (value, *words)))
    if _CALLED_SECRET.search(value):
        return False
    pieces = re.split("[_-]", value)
    # A licence key is several groups of capitals and digits.
    if len(pieces) > 2 and value == value.upper():
        return False
    return all(is_plain_word(piece) or _NUMBER.fullmatch(piece) for piece in pieces)


def is_plain_word(value: str) -> bool:
    """Return whether `value` could be a word of a sentence."""
    return bool(_PLAIN_WORD.fullmatch(value))


def is_paired_value(value: str) -> bool:
    """Return whether `[NAME, value]` is a header or a variable, rather than a list of two tags, fields or options."""
    if _RANDOM.fullmatch(value):
        return True
    return not (value.startswith("-") or _IDENTIFIER.fullmatch(value) or _reads_as_words(value))


def is_streamed_text(name: str, value: str) -> bool:
    """Return whether this is a piece of an answer under `token`, or a verdict under `pass`, as many servers send."""
    return name in ("token", "pass") and (is_plain_word(value) or " " in value or len(value) < 8)
