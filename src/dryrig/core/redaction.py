"""Taking secrets out of whatever is saved or shown. Checks still see the real text."""

from __future__ import annotations

import copy
import functools
import hashlib
import itertools
import json
import operator
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import msgspec
import msgspec.inspect

from dryrig.core.secret_names import (
    Hint,
    hint_of,
    is_about_a_secret,
    is_paired_value,
    is_plain_word,
    is_secret,
    is_streamed_text,
)
from dryrig.core.secret_text import MIN_MASK_LENGTH, Span, masked, may_hold_secrets, secret_spans
from dryrig.core.text import SURROGATE

MIN_SECRET_LENGTH = 8
MIN_CREDENTIAL_LENGTH = MIN_MASK_LENGTH

_T = TypeVar("_T")
_COMMON_LAST = "/zjqkwbvfygmhupdcl0123456789-.x_rsnioate "
# Of the secrets that one value turns out to hold, so many are looked for elsewhere in it. All are masked where found.
_MOST_FOUND = 200
# A found secret that is a plain word and shorter than this, such as `postgres`, is masked only beside its name.
_LONG_WORD = 12
_MAX_DEPTH = 200
_BATCH = 100
# What stands where a message cut a secret, and the most that it can have kept.
_CUTS, _LONGEST_PIECE = (" ... ", '"'), 600


def secrets_in(value: Any, *, is_input: bool = False) -> set[str]:
    """The secrets in what a user gave, at any depth: values under a secret name, and `NAME=value` in any text.

    A mapping is taken for variables, headers or the steps of a query, unless it is a fixture's input. Among those,
    a name that is likely to be secret is one, whatever its value.
    """
    found = set(_found_in(value, is_given=True))
    for name, item in value.items() if isinstance(value, Mapping) else ():
        is_named = name in ("key", "Key") or (not is_input and hint_of(str(name)) is Hint.LIKELY)
        if is_named and isinstance(item, str) and is_secret(str(name), item, Hint.STRONG):
            found.add(item)
    return found


class Redactor:
    """Masks the given secrets, those in the environment, values of secret names, and keys of a well-known shape.

    A mask is as long as what it hides, so positions recorded in a trace stay right. `credentials` are known to be keys,
    so short ones are masked too, where they stand as a word.
    """

    def __init__(self, secrets: Iterable[str] = (), credentials: Collection[str] = ()) -> None:
        short = [word for word in credentials if MIN_CREDENTIAL_LENGTH <= len(word) < MIN_SECRET_LENGTH]
        self._words = [re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])") for word in short]
        self._secrets = _spellings((*secrets, *credentials, *_in_environment(tuple(os.environ.items()))))
        ends = (end for secret in self._secrets for end in _ends(secret))
        hints = {_escaped(end) for end in (*ends, *short)}
        self._hints = [(min(hint, key=_COMMON_LAST.find), hint) for hint in hints]
        self._labels: dict[str, str] = {}

    def text(self, text: str) -> str:
        return self.knowing(text)._text(text)

    def label(self, name: str) -> str:
        """For a name that results are told apart by, such as a class. Masked ones stay equal or unequal."""
        if name not in self._labels:
            hidden = self.text(name)
            mark = "" if hidden == name else "#" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
            self._labels[name] = hidden + mark
        return self._labels[name]

    def knowing(self, value: Any, secrets: Iterable[str] = ()) -> Redactor:
        """A redactor for `value` and for messages about it, which also masks its secrets where they stand alone."""
        found = (
            secret
            for secret in _found_in(value, is_given=False)
            if len(secret) >= _LONG_WORD or (len(secret) >= MIN_SECRET_LENGTH and not is_plain_word(secret))
        )
        new = _spellings([*secrets, *itertools.islice(dict.fromkeys(found), _MOST_FOUND)])
        if not new:
            return self
        wider = copy.copy(self)
        wider._secrets, wider._labels = self._secrets | new, {}
        wider._hints = [*self._hints, *(("", _escaped(end)) for secret in new for end in _ends(secret))]
        return wider

    def holds_secret_in(self, value: Any) -> bool:
        """Whether plain data holds anything that would be masked."""
        return bool(self.clean(value) != value)

    def clean(self, value: _T) -> _T:
        """A masked copy, or `value` itself if there is nothing to mask."""
        return value if self.encoded_if_clean(value) else cast(_T, self._for(value)._masked(value))

    def clean_each(self, values: Iterable[_T]) -> tuple[_T, ...]:
        """`clean` for many values, which is quicker in batches since few hold anything to mask."""
        remaining, cleaned = iter(values), list[_T]()
        while batch := list(itertools.islice(remaining, _BATCH)):
            cleaned += batch if self.encoded_if_clean(batch) else map(self.clean, batch)
        return tuple(cleaned)

    def are_clean(self, values: Sequence[Any]) -> bool:
        """Whether a quick look shows that there is nothing to mask."""
        return all(self.encoded_if_clean(values[at : at + _BATCH]) for at in range(0, len(values), _BATCH))

    def encode(self, value: Any) -> bytes:
        """`value` as JSON, masked."""
        return self.encoded_if_clean(value) or msgspec.json.encode(self._for(value)._masked(value))

    def encoded_if_clean(self, value: Any) -> bytes | None:
        """`value` as JSON, if a quick look shows that there is nothing to mask."""
        try:
            encoded = msgspec.json.encode(value)
        except UnicodeEncodeError:
            return None
        text = encoded.decode() if self._hints else ""
        # Looking for one character is many times quicker, and rules most hints out.
        for rare, hint in self._hints:
            if rare in text and hint in text:
                return None
        return None if may_hold_secrets(encoded) else encoded

    def _for(self, value: Any) -> Redactor:
        """With the secrets that `value` holds, and no others: a run may know thousands."""
        wider = copy.copy(self.knowing(value))
        everything = "\n".join(text for _, text in _strings(value, is_data=False))
        wider._secrets = {secret for secret in wider._secrets if any(end in everything for end in _ends(secret))}
        return wider

    def _text(self, text: str) -> str:
        if len(text) >= MIN_MASK_LENGTH:
            spans = secret_spans(text)
            spans += (span for secret in self._secrets for span in _spans_of(secret, text))
            spans += (found.span() for word in self._words for found in word.finditer(text))
            text = masked(text, spans)
        return SURROGATE.sub("\ufffd", text)

    def _masked(self, value: Any, name: str = "", *, is_data: bool = True) -> Any:
        if isinstance(value, str):
            is_named = len(value) >= MIN_MASK_LENGTH and _is_named_secret(name, value, is_given=False)
            return "*" * len(value) if is_named else self._text(value)
        if isinstance(value, dict):
            pairs = zip(value, _children(value, name, is_data), strict=True)
            return {self._masked(key): self._masked(item, inner, is_data=is_data) for key, (inner, item) in pairs}
        if isinstance(value, list | tuple):
            items = (self._masked(item, inner, is_data=is_data) for inner, item in _children(value, name, is_data))
            return list(items) if isinstance(value, list) else tuple(items)
        if isinstance(value, msgspec.Struct):
            # Names that the user wrote, and that a run is read back by, only have to be valid text.
            kept = getattr(value, "never_masked", ())
            changes = {
                field: _as_valid(item) if field in kept else self._masked(item, is_data=holds_data)
                for field, item, holds_data in _fields(value)
            }
            return msgspec.structs.replace(value, **changes)
        is_secret_number = type(value) is int and name and str(value) in self._secrets
        return "*" * len(str(value)) if is_secret_number else value


@functools.lru_cache(maxsize=1)
def _in_environment(variables: tuple[tuple[str, str], ...]) -> set[str]:
    return secrets_in(dict(variables))


def _found_in(value: Any, *, is_given: bool) -> Iterator[str]:
    for name, text in _strings(value):
        if _is_named_secret(name, text, is_given=is_given):
            yield text
        for start, end in secret_spans(text):
            if "*" * MIN_MASK_LENGTH not in text[start:end]:
                yield text[start:end]
                # The password of a login may be printed by itself.
                if text[start - 3 : start] == "://":
                    yield text[start:end].rpartition(":")[2]


def _is_named_secret(name: str, value: str, *, is_given: bool) -> bool:
    return bool(name) and is_secret(name, value) and (is_given or not is_streamed_text(name, value))


def _strings(value: Any, name: str = "", *, is_data: bool = True, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each text in `value`, with the secret name that it stands under, if any."""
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
    """Each item with the secret name that it stands under. Only the keys of users' data are names."""
    if not is_data:
        yield from (("", item) for item in (value.values() if isinstance(value, Mapping) else value))
    elif isinstance(value, Mapping):
        yield from ((_name_of(str(key), value, name), item) for key, item in value.items())
    elif len(value) == 2 and _if_secret(value[0]) and isinstance(value[1], str) and is_paired_value(value[1]):
        yield from ((name, value[0]), (value[0], value[1]))
    else:
        for before, item in zip((None, *value), value, strict=False):
            is_option = isinstance(before, str) and before.startswith("--") and "=" not in before
            yield (_if_secret(before) if is_option and not str(item).startswith("-") else "") or name, item


def _name_of(key: str, table: Mapping[Any, Any], outer: str) -> str:
    if key.lower() == "value":
        # A list of variables or headers often has the form {name: ..., value: ...}.
        labels = (table.get(label) for label in ("name", "Name", "key", "Key"))
        key = next(filter(None, map(_if_secret, labels)), key)
    return _if_secret(key) or (outer if outer and not is_about_a_secret(key) else "")


def _if_secret(name: Any) -> str:
    return name if isinstance(name, str) and hint_of(name) is not Hint.NONE else ""


def _fields(value: msgspec.Struct) -> Iterator[tuple[str, Any, bool]]:
    return ((name, getattr(value, name), holds_data) for name, holds_data in _free_fields(cast(Any, type(value))))


@functools.cache
def _free_fields(kind: Any) -> list[tuple[str, bool]]:
    """The fields to mask, and whether each holds users' data, unlike a table of our own such as skills by name.

    A field of fixed words is left alone: a password such as "pass" must not make a saved result unreadable.
    """
    fields = cast(msgspec.inspect.StructType, msgspec.inspect.type_info(kind)).fields
    return [
        (field.name, _holds_any(field.type))
        for field in fields
        if not isinstance(getattr(field.type, "item_type", field.type), msgspec.inspect.LiteralType)
    ]


def _holds_any(kind: msgspec.inspect.Type) -> bool:
    inner = [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]
    return isinstance(kind, msgspec.inspect.AnyType) or any(_holds_any(one) for one in inner if one)


def _as_valid(value: Any) -> Any:
    return tuple(map(_as_valid, value)) if isinstance(value, tuple) else SURROGATE.sub("\ufffd", value)


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Each secret as it is, in JSON, and on one line as messages quote it."""
    forms = (form for secret in secrets for form in (secret, _escaped(secret), " ".join(secret.split())))
    return {form for form in forms if len(form) >= MIN_SECRET_LENGTH}


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _ends(secret: str) -> tuple[str, str]:
    return secret[:MIN_SECRET_LENGTH], secret[-MIN_SECRET_LENGTH:]


def _spans_of(secret: str, text: str) -> Iterator[Span]:
    """Where the secret stands, and where its start or end does that a shortened message cut in two."""
    head, tail = _ends(secret)
    if head not in text and tail not in text:
        return
    yield from ((at, at + len(secret)) for at in _places(secret, text))
    for start in _places(head, text):
        end = start + _shared_length(secret, text[start : start + _LONGEST_PIECE])
        if text.startswith(_CUTS, end):
            yield start, end
    for end in (at + len(tail) for at in _places(tail, text)):
        start = end - _shared_length(reversed(secret), reversed(text[max(end - _LONGEST_PIECE, 0) : end]))
        if text.endswith(_CUTS, 0, start):
            yield start, end


def _shared_length(one: Iterable[str], other: Iterable[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _places(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))
