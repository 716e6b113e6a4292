"""Taking secrets out of whatever is saved or shown. Checks still see the real text."""

from __future__ import annotations

import functools
import json
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

import msgspec
import msgspec.inspect

MIN_SECRET_LENGTH = 8
MIN_CREDENTIAL_LENGTH = 4

_T = TypeVar("_T")
_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:(?:api|access|secret|private)?keys?|token|secret|passw(?:or)?d|credentials?|authorization|cookie)(?:$|[^a-z])",
    re.IGNORECASE,
)
# Each shape starts with fixed text, which is looked for first because that is much quicker than the pattern.
_SHAPES = {
    "sk-": r"(?<![A-Za-z0-9])sk-[\w-]{20,}",
    "gh": r"gh[pousr]_\w{30,}",
    "github_pat_": r"github_pat_\w{30,}",
    "xox": r"xox[abprs]-[\w-]{10,}",
    "AKIA": r"AKIA[0-9A-Z]{16}",
    "Bearer ": r"(?<=Bearer )[\w.~+/=-]{16,}",
    "hooks.slack.com/": r"(?<=hooks\.slack\.com/services/)[\w/]+",
    "PRIVATE KEY-----": r"(?<=PRIVATE KEY-----)[\w+/=\s]{40,}",
    "://": r"(?<=://)[^\s/:@\"\\]{1,200}:[^\s/@\"\\]{1,200}(?=@)",
}
_SHAPE = re.compile("|".join(_SHAPES.values()))
_PATTERN_HINTS = (("-", r"sk-[\w-]{20}"), ("_", r"gh[pousr]_"), ("@", r"://[^\s/:@]{1,200}:[^\s/@]{1,200}@"))
_COMMON_LAST = "/zjqkwbvfygmhupdcl0123456789-.x_rsnioate "
_PLAIN_HINTS = tuple(start for start in _SHAPES if start not in ("sk-", "gh", "://"))
_SURROGATE = re.compile("[\ud800-\udfff]")


def secrets_in(variables: Mapping[str, Any]) -> set[str]:
    """The values whose names say that they are secret. A path to a key is not the key."""
    values = (str(value) for name, value in variables.items() if _SECRET_NAME.search(name))
    return {value for value in values if not (value.startswith("/") and os.path.exists(value))}


class Redactor:
    """Masks the given secrets, those in the environment, and text in the shape of a well-known key.

    A mask is as long as what it hides, so positions recorded in a trace stay right. `credentials` are known to be keys,
    so short ones are masked too, where they stand as a word.
    """

    def __init__(self, secrets: Iterable[str] = (), credentials: Collection[str] = ()) -> None:
        given = (*secrets, *credentials, *secrets_in(os.environ))
        found = {secret for secret in given if len(secret) >= MIN_SECRET_LENGTH}
        short = [word for word in credentials if MIN_CREDENTIAL_LENGTH <= len(word) < MIN_SECRET_LENGTH]
        self._words = [re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])") for word in short]
        self._secrets = sorted(found, key=len, reverse=True)
        ends = (end for secret in found for end in (secret[:MIN_SECRET_LENGTH], secret[-MIN_SECRET_LENGTH:]))
        hints = {*_PLAIN_HINTS, *(json.dumps(end, ensure_ascii=False)[1:-1] for end in (*ends, *short))}
        self._hints: list[tuple[str, Callable[[str], object]]] = [
            *((min(hint, key=_COMMON_LAST.find), operator.methodcaller("__contains__", hint)) for hint in hints),
            *((rare, re.compile(pattern).search) for rare, pattern in _PATTERN_HINTS),
        ]

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "*" * len(secret))
            if secret[:MIN_SECRET_LENGTH] in text or secret[-MIN_SECRET_LENGTH:] in text:
                text = _mask_pieces(text, secret)
        for word in self._words:
            text = word.sub(lambda found: "*" * len(found[0]), text)
        return _SHAPE.sub(lambda found: "*" * len(found[0]), _SURROGATE.sub("\ufffd", text))

    def holds_secret_in(self, value: Any) -> bool:
        """Whether plain data holds one of the known secrets."""
        return bool(self._secrets or self._words) and not self.encoded_if_clean(value) and self._masked(value) != value

    def clean(self, value: _T) -> _T:
        """A masked copy, or `value` itself if there is nothing to mask."""
        return value if self.encoded_if_clean(value) else cast(_T, self._masked(value))

    def encode(self, value: Any) -> bytes:
        """`value` as JSON, masked."""
        return self.encoded_if_clean(value) or msgspec.json.encode(self._masked(value))

    def encoded_if_clean(self, value: Any) -> bytes | None:
        """`value` as JSON, if a quick look shows that there is nothing to mask."""
        try:
            encoded = msgspec.json.encode(value)
            text = encoded.decode()
            # Looking for one character is many times quicker, and rules most hints out.
            for rare, is_in in self._hints:
                if rare in text and is_in(text):
                    return None
            return encoded
        except UnicodeEncodeError:
            return None

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(self._masked(item) for item in value)
        if isinstance(value, msgspec.Struct):
            # Names that the user wrote, and that a run is read back by, only have to be valid text.
            kept = getattr(value, "never_masked", ())
            changes = {
                name: (_as_valid if name in kept else self._masked)(getattr(value, name))
                for name in _free_fields(cast(Any, type(value)))
            }
            return msgspec.structs.replace(value, **changes)
        return value


@functools.cache
def _free_fields(kind: Any) -> list[str]:
    """A field of fixed words is left alone: a password such as "pass" must not make a saved result unreadable."""
    fields = cast(msgspec.inspect.StructType, msgspec.inspect.type_info(kind)).fields
    return [
        field.name
        for field in fields
        if not isinstance(getattr(field.type, "item_type", field.type), msgspec.inspect.LiteralType)
    ]


def _as_valid(value: Any) -> Any:
    return tuple(map(_as_valid, value)) if isinstance(value, tuple) else _SURROGATE.sub("\ufffd", value)


def _mask_pieces(text: str, secret: str) -> str:
    """Mask the start or end of a secret that a shortened message cut in two."""
    for length in range(min(len(secret) - 1, 400), MIN_SECRET_LENGTH - 1, -1):
        for cut in (" ... ", '"'):
            text = text.replace(secret[:length] + cut, "*" * length + cut)
            text = text.replace(cut + secret[-length:], cut + "*" * length)
    return text
