"""Classifies a value in a pipeline's response by the name of its key, event or block."""

from __future__ import annotations

import functools
from typing import Any, Literal

from dryrig.core.typos import words_of
from dryrig.files.documents import MAX_DEPTH

# A `code` is an id, a status or a similar label. `not-answer` is the query, or token probabilities.
KeyKind = Literal["other", "text", "reasoning", "not-answer", "retrieved", "tool", "code", "name", "title"]


def _table(*rows: tuple[KeyKind, str]) -> dict[str, KeyKind]:
    return {word: kind for kind, words in rows for word in words.split()}


_TEXT_WORDS = "text content delta token tokens chunk chunks answer response reply output message value"
# Values of these kinds are still searched, so the last word of any name is enough to decide.
_SEARCHED = _table(
    ("text", _TEXT_WORDS),
    ("name", "name firm company organization organisation employer source tags keywords"),
    ("title", "title position"),
)
# These kinds hide a value from a check, so they apply only if every word of the name is a protocol word. That is true
# of `tool_call_id` and `reasoning_content`, but not of `tax_id` or `fit_reasoning`.
_HIDDEN_BY_ANY_WORD = _table(("reasoning", "reasoning thinking thought thoughts"), ("tool", "tool function json"))
_HIDDEN_BY_LAST_WORD = _table(
    ("not-answer", "query logprobs"),
    ("retrieved", "sources citations annotations references documents docs memory memories"),
    ("tool", "args arguments"),
    ("code", "id ids type kind role model object event status state reason version fingerprint tier index ms"),
    ("code", "timestamp at created class intent route label category node author provider jsonrpc signature"),
    ("code", "confidence"),
)
_QUALIFIERS = (
    "request run thread session conversation trace span task context invocation item artifact parent checkpoint "
    "finish stop native system service updated completed latency duration elapsed total call calls input result use "
    "start end done available error denied approval server mcp custom web search on invalid code execution name "
    "redacted encrypted summary part block details chain of original rewritten relevant source"
)
_PROTOCOL_WORDS = {*_QUALIFIERS.split(), *_TEXT_WORDS.split(), *_HIDDEN_BY_ANY_WORD, *_HIDDEN_BY_LAST_WORD}


@functools.lru_cache(maxsize=4096)
def kind_of(name: str) -> KeyKind:
    words = words_of(name) or ("",)
    if words[0] == "retrieved" or " ".join(words) in ("context", "source url", "source document", "system prompt"):
        return "retrieved"
    if _PROTOCOL_WORDS.issuperset(words):
        kinds = [_HIDDEN_BY_ANY_WORD.get(word) for word in words if word != "json" or words[-1] == "delta"]
        if kind := next(filter(None, kinds), _HIDDEN_BY_LAST_WORD.get(words[-1])):
            return kind
    return _SEARCHED.get(words[-1], "other")


def is_one_word(text: str) -> bool:
    """Return whether `text` is a single ASCII word. Other scripts may have no spaces between words."""
    return text.isascii() and len(text.split(None, 1)) < 2


def is_code(key: str, value: str | float) -> bool:
    return kind_of(key) == "code" and (type(value) is not str or is_one_word(value))


def has_only_codes(table: dict[str, Any], depth: int = 0) -> bool:
    """Return whether an object has no string worth searching, which is true of most metadata."""
    for key, item in table.items():
        if type(item) is dict:
            if depth > MAX_DEPTH or not has_only_codes(item, depth + 1):
                return False
        elif item and (type(item) is list or (type(item) is str and not is_code(key, item))):
            return False
    return True
