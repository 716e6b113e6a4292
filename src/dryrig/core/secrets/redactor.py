"""`Redactor`, which masks secrets in everything that is saved or shown. Checks still see the real text."""

from __future__ import annotations

import copy
import functools
import hashlib
import itertools
import json
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import msgspec
import msgspec.inspect

from dryrig.core.secrets.names import (
    SecretHint,
    hint_of,
    is_about_a_secret,
    is_paired_value,
    is_plain_word,
    is_secret,
    is_streamed_text,
)
from dryrig.core.secrets.scanner import MIN_MASK_LENGTH, Span, masked, may_hold_secrets, secret_spans
from dryrig.core.text import SURROGATE

MIN_SECRET_LENGTH = 8
MIN_CREDENTIAL_LENGTH = MIN_MASK_LENGTH

_T = TypeVar("_T")
# Only this many of the secrets found in a value are searched for elsewhere in it. All are masked where found.
_MAX_FOUND = 200
# A found secret that is a plain word and shorter than this, such as `postgres`, is masked only beside its name.
_LONG_WORD = 12
_MAX_DEPTH = 200
_BATCH_SIZE = 100
# The text next to a secret that a message has shortened, and the longest piece that it can have kept.
_CUT_MARKERS = (" ... ", '"')
_LONGEST_PIECE = 600


def secrets_in(value: Any, *, is_input: bool = False) -> set[str]:
    """Return the secrets in a user's settings, at any depth: values of secret names, and `NAME=value` in any text.

    Unless `is_input` marks it as a fixture's input, a mapping is treated as variables, headers or query parameters.
    There, the value of a likely name is a secret even if it reads as words.
    """
    found = set(_find_secrets(value, from_user=True))
    if not isinstance(value, Mapping):
        return found
    for name, item in value.items():
        is_named = name in ("key", "Key") or (not is_input and hint_of(str(name)) is SecretHint.LIKELY)
        if is_named and isinstance(item, str) and is_secret(str(name), item, SecretHint.STRONG):
            found.add(item)
    return found


class Redactor:
    """Masks the given secrets, those in the environment, values of secret names, and keys of a well-known format.

    A mask is as long as what it hides, so positions recorded in a trace stay valid. Short `secrets` are ignored,
    whereas short `credentials`, which are known to be keys, are masked where they are a whole word.
    """

    def __init__(self, secrets: Iterable[str] = (), credentials: Collection[str] = ()) -> None:
        short = [word for word in credentials if MIN_CREDENTIAL_LENGTH <= len(word) < MIN_SECRET_LENGTH]
        self._words = [re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])") for word in short]
        self._secrets = _spellings((*secrets, *credentials, *_environment_secrets(tuple(os.environ.items()))))
        self._fragments = _fragments_of([*self._secrets, *short])
        self._labels: dict[str, str] = {}

    def text(self, text: str) -> str:
        """Return `text` with its secrets masked."""
        return self.knowing(text)._mask_text(text)

    def label(self, name: str) -> str:
        """Mask a name that identifies results, such as a class. A hash keeps different masked names distinct."""
        if name not in self._labels:
            masked_name = self.text(name)
            mark = "" if masked_name == name else "#" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
            self._labels[name] = masked_name + mark
        return self._labels[name]

    def knowing(self, value: Any, secrets: Iterable[str] = ()) -> Redactor:
        """Return a redactor that also masks `secrets`, and the secrets in `value` even where they have no name."""
        found = (
            secret
            for secret in _find_secrets(value, from_user=False)
            if len(secret) >= _LONG_WORD or (len(secret) >= MIN_SECRET_LENGTH and not is_plain_word(secret))
        )
        new = _spellings([*secrets, *itertools.islice(dict.fromkeys(found), _MAX_FOUND)])
        if not new:
            return self
        redactor = copy.copy(self)
        redactor._secrets, redactor._labels = self._secrets | new, {}
        redactor._fragments = self._fragments | _fragments_of(new)
        return redactor

    def holds_secret_in(self, value: Any) -> bool:
        """Return whether plain data holds anything that would be masked."""
        return bool(self.clean(value) != value)

    def clean(self, value: _T) -> _T:
        """Return a masked copy, or `value` itself if there is nothing to mask."""
        return value if self.encoded_if_clean(value) else cast(_T, self._masked_copy(value))

    def clean_each(self, values: Iterable[_T]) -> tuple[_T, ...]:
        """Clean many values. They are scanned in batches, which is faster because few hold a secret."""
        remaining, cleaned = iter(values), list[_T]()
        while batch := list(itertools.islice(remaining, _BATCH_SIZE)):
            cleaned += batch if self.encoded_if_clean(batch) else map(self.clean, batch)
        return tuple(cleaned)

    def are_clean(self, values: Sequence[Any]) -> bool:
        """Return whether a quick scan shows that there is nothing to mask."""
        return all(self.encoded_if_clean(values[at : at + _BATCH_SIZE]) for at in range(0, len(values), _BATCH_SIZE))

    def encode(self, value: Any) -> bytes:
        """Return `value` as JSON, masked."""
        return self.encoded_if_clean(value) or msgspec.json.encode(self._masked_copy(value))

    def encoded_if_clean(self, value: Any) -> bytes | None:
        """Return `value` as JSON if a quick scan shows that there is nothing to mask, or else None."""
        try:
            encoded = msgspec.json.encode(value)
        except UnicodeEncodeError:
            return None
        return None if any(map(encoded.__contains__, self._fragments)) or may_hold_secrets(encoded) else encoded

    def _masked_copy(self, value: Any) -> Any:
        redactor = copy.copy(self.knowing(value))
        # A run may know thousands of secrets, and each request to a model repeats the text of those before it.
        everything = "\n".join({text for _, text in _strings(value, is_data=False)})
        redactor._secrets = {secret for secret in redactor._secrets if any(end in everything for end in _ends(secret))}
        return redactor._mask(value, functools.cache(redactor._mask_text))

    def _mask_text(self, text: str) -> str:
        if len(text) >= MIN_MASK_LENGTH:
            spans = secret_spans(text)
            spans += (span for secret in self._secrets for span in _spans_of(secret, text))
            spans += (found.span() for word in self._words for found in word.finditer(text))
            text = masked(text, spans)
        return SURROGATE.sub("\ufffd", text)

    def _mask(self, value: Any, mask: Callable[[str], str], name: str = "", *, is_data: bool = True) -> Any:
        """Return a masked copy of `value`, which is under the secret name `name` if that is not empty."""
        if isinstance(value, str):
            is_named = len(value) >= MIN_MASK_LENGTH and _is_named_secret(name, value, from_user=False)
            return "*" * len(value) if is_named else mask(value)
        if isinstance(value, dict):
            pairs = zip(value, _children(value, name, is_data), strict=True)
            return {
                self._mask(key, mask): self._mask(item, mask, inner, is_data=is_data) for key, (inner, item) in pairs
            }
        if isinstance(value, list | tuple):
            items = (self._mask(item, mask, inner, is_data=is_data) for inner, item in _children(value, name, is_data))
            return list(items) if isinstance(value, list) else tuple(items)
        if isinstance(value, msgspec.Struct):
            # A saved run is looked up by these user-written names, so they are only made valid text.
            kept = getattr(value, "never_masked", ())
            changes = {
                field: _replace_surrogates(item) if field in kept else self._mask(item, mask, is_data=holds_data)
                for field, item, holds_data in _fields(value)
            }
            return msgspec.structs.replace(value, **changes)
        is_secret_number = type(value) is int and name and str(value) in self._secrets
        return "*" * len(str(value)) if is_secret_number else value


@functools.lru_cache(maxsize=1)
def _environment_secrets(variables: tuple[tuple[str, str], ...]) -> set[str]:
    return secrets_in(dict(variables))


def _find_secrets(value: Any, *, from_user: bool) -> Iterator[str]:
    """Yield the secrets in `value`. `from_user` means that the user wrote it, so it is not a streamed answer."""
    for name, text in dict.fromkeys(_strings(value)):
        if _is_named_secret(name, text, from_user=from_user):
            yield text
        for start, end in secret_spans(text):
            if "*" * MIN_MASK_LENGTH not in text[start:end]:
                yield text[start:end]
                # The password of a login may be printed by itself.
                if text[start - 3 : start] == "://":
                    yield text[start:end].rpartition(":")[2]


def _is_named_secret(name: str, value: str, *, from_user: bool) -> bool:
    return bool(name) and is_secret(name, value) and (from_user or not is_streamed_text(name, value))


def _strings(value: Any, name: str = "", *, is_data: bool = True, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield each string in `value`, after the secret name that it is under (or "")."""
    if isinstance(value, str):
        yield name, value
    elif depth > _MAX_DEPTH:
        return
    elif isinstance(value, msgspec.Struct):
        for _, item, holds_data in _fields(value):
            yield from _strings(item, is_data=holds_data, depth=depth + 1)
    elif isinstance(value, Mapping | list | tuple):
        if isinstance(value, Mapping):
            yield from (("", key) for key in value if isinstance(key, str))
        for inner, item in _children(value, name, is_data):
            yield from _strings(item, inner, is_data=is_data, depth=depth + 1)
    elif type(value) is int and value.bit_length() < 256:
        yield name, str(value)


def _children(value: Mapping[Any, Any] | list[Any] | tuple[Any, ...], name: str, is_data: bool) -> Iterator[Any]:
    """Yield each item after the secret name that it is under. Only the keys of users' data count as names."""
    if not is_data:
        yield from (("", item) for item in (value.values() if isinstance(value, Mapping) else value))
    elif isinstance(value, Mapping):
        yield from ((_name_for_key(str(key), value, name), item) for key, item in value.items())
    elif len(value) == 2 and _secret_name(value[0]) and isinstance(value[1], str) and is_paired_value(value[1]):
        yield from ((name, value[0]), (value[0], value[1]))
    else:
        for before, item in zip((None, *value), value, strict=False):
            follows_option = isinstance(before, str) and before.startswith("--") and "=" not in before
            if follows_option and _secret_name(before) and not str(item).startswith("-"):
                yield before, item
            else:
                yield name, item


def _name_for_key(key: str, table: Mapping[Any, Any], outer: str) -> str:
    """Return the secret name that applies to `table[key]`: its own, or else that of the enclosing value."""
    if key.lower() == "value":
        # A list of variables or headers often has the form {name: ..., value: ...}.
        labels = (table.get(label) for label in ("name", "Name", "key", "Key"))
        key = next(filter(None, map(_secret_name, labels)), key)
    return _secret_name(key) or (outer if outer and not is_about_a_secret(key) else "")


def _secret_name(name: Any) -> str:
    return name if isinstance(name, str) and hint_of(name) is not SecretHint.NONE else ""


def _fields(value: msgspec.Struct) -> Iterator[tuple[str, Any, bool]]:
    return ((name, getattr(value, name), holds_data) for name, holds_data in _maskable_fields(cast(Any, type(value))))


@functools.cache
def _maskable_fields(kind: Any) -> list[tuple[str, bool]]:
    """Return a struct's fields to mask, and whether each holds users' data rather than a table of dryrig's own.

    `Literal` fields are left out: a password such as "pass" must not make a saved result unreadable.
    """
    fields = cast(msgspec.inspect.StructType, msgspec.inspect.type_info(kind)).fields
    return [
        (field.name, _holds_any(field.type))
        for field in fields
        if not isinstance(getattr(field.type, "item_type", field.type), msgspec.inspect.LiteralType)
    ]


def _holds_any(kind: msgspec.inspect.Type) -> bool:
    inner = [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]
    return isinstance(kind, msgspec.inspect.AnyType) or any(_holds_any(member) for member in inner if member)


def _replace_surrogates(value: Any) -> Any:
    return tuple(map(_replace_surrogates, value)) if isinstance(value, tuple) else SURROGATE.sub("\ufffd", value)


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Return each secret verbatim, escaped for JSON, and on one line as messages quote it."""
    forms = (form for secret in secrets for form in (secret, _escaped(secret), " ".join(secret.split())))
    return {form for form in forms if len(form) >= MIN_SECRET_LENGTH}


def _fragments_of(secrets: Iterable[str]) -> set[bytes]:
    """Return pieces of JSON, one of which is in any JSON that holds one of the secrets or a shortened form of it."""
    return {_escaped(end).encode(errors="surrogatepass") for secret in secrets for end in _ends(secret)}


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _ends(secret: str) -> tuple[str, str]:
    return secret[:MIN_SECRET_LENGTH], secret[-MIN_SECRET_LENGTH:]


def _spans_of(secret: str, text: str) -> Iterator[Span]:
    """Yield each occurrence of the secret, and of a start or end of it that a shortened message has kept."""
    head, tail = _ends(secret)
    if head not in text and tail not in text:
        return
    yield from ((at, at + len(secret)) for at in _positions(secret, text))
    for start in _positions(head, text):
        end = start + _common_prefix_length(secret, text[start : start + _LONGEST_PIECE])
        if text.startswith(_CUT_MARKERS, end):
            yield start, end
    for end in (at + len(tail) for at in _positions(tail, text)):
        start = end - _common_prefix_length(reversed(secret), reversed(text[max(end - _LONGEST_PIECE, 0) : end]))
        if text.endswith(_CUT_MARKERS, 0, start):
            yield start, end


def _common_prefix_length(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _positions(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))
