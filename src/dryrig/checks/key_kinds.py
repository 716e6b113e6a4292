"""What the name of a key, an event or a block in a pipeline's response says of its value."""

from __future__ import annotations

import enum
import functools
from typing import Any

from dryrig.checks.typos import words_of
from dryrig.files.documents import MAX_DEPTH


class Kind(enum.Enum):
    OTHER = enum.auto()
    TEXT = enum.auto()
    REASONING = enum.auto()
    # The query, or the chances of tokens.
    NOT_ANSWER = enum.auto()
    RETRIEVED = enum.auto()
    TOOL = enum.auto()
    CODE = enum.auto()
    NAME = enum.auto()
    TITLE = enum.auto()


def _table(*rows: tuple[Kind, str]) -> dict[str, Kind]:
    return {word: kind for kind, words in rows for word in words.split()}


_TEXT_WORDS = "text content delta token tokens chunk chunks answer response reply output message value"
# These kinds are still searched, so the last word of any name may give them.
_SEARCHED = _table(
    (Kind.TEXT, _TEXT_WORDS),
    (Kind.NAME, "name firm company organization organisation employer source tags keywords"),
    (Kind.TITLE, "title position"),
)
# These hide a value from a check, so a name has them only if all its words are those of protocols: `tool_call_id` and
# `reasoning_content` have one, and `tax_id` and `fit_reasoning` have none.
_HIDING_BY_ANY_WORD = _table((Kind.REASONING, "reasoning thinking thought thoughts"), (Kind.TOOL, "tool function json"))
_HIDING_BY_LAST_WORD = _table(
    (Kind.NOT_ANSWER, "query logprobs"),
    (Kind.RETRIEVED, "sources citations annotations references documents docs memory memories"),
    (Kind.TOOL, "args arguments"),
    (Kind.CODE, "id ids type kind role model object event status state reason version fingerprint tier index ms"),
    (Kind.CODE, "timestamp at created class intent route label category node author provider jsonrpc signature"),
    (Kind.CODE, "confidence"),
)
_QUALIFIERS = (
    "request run thread session conversation trace span task context invocation item artifact parent checkpoint "
    "finish stop native system service updated completed latency duration elapsed total call calls input result use "
    "start end done available error denied approval server mcp custom web search on invalid code execution name "
    "redacted encrypted summary part block details chain of original rewritten relevant source"
)
_PROTOCOL_WORDS = {*_QUALIFIERS.split(), *_TEXT_WORDS.split(), *_HIDING_BY_ANY_WORD, *_HIDING_BY_LAST_WORD}


@functools.lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind:
    words = words_of(name) or ("",)
    if words[0] == "retrieved" or " ".join(words) in ("context", "source url", "source document", "system prompt"):
        return Kind.RETRIEVED
    if _PROTOCOL_WORDS.issuperset(words):
        kinds = [_HIDING_BY_ANY_WORD.get(word) for word in words if word != "json" or words[-1] == "delta"]
        if kind := next(filter(None, kinds), _HIDING_BY_LAST_WORD.get(words[-1])):
            return kind
    return _SEARCHED.get(words[-1], Kind.OTHER)


def is_one_word(text: str) -> bool:
    """Some scripts have no spaces between their words."""
    return text.isascii() and len(text.split(None, 1)) < 2


def is_code(key: str, value: str | float) -> bool:
    return kind_of(key) is Kind.CODE and (type(value) is not str or is_one_word(value))


def has_only_codes(table: dict[str, Any], depth: int = 0) -> bool:
    """Whether it has no string to search, as most metadata has not."""
    for key, item in table.items():
        if type(item) is dict:
            if depth > MAX_DEPTH or not has_only_codes(item, depth + 1):
                return False
        elif item and (type(item) is list or (type(item) is str and not is_code(key, item))):
            return False
    return True
