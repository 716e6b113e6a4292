"""No damage to a response makes the reader raise."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.pipelines.responses.reader import DIALECT_NAMES
from support.responses import (
    BODIES,
    DONE,
    JSON_BODIES,
    STREAMS,
    Content,
    content_of,
    read,
    run,
    sse,
    typed,
)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def assert_readable(body, dialect=None):
    answer = read(body, dialect=dialect)
    content = content_of(answer)
    assert msgspec.json.decode(msgspec.json.encode(content), type=Content) == content


def encode_like(name, value):
    if name in JSON_BODIES:
        return json.dumps(value)
    return sse(*((str(item[0]), item[1]) if isinstance(item, list) and len(item) == 2 else item for item in value))


@pytest.mark.parametrize("name", [*STREAMS, *JSON_BODIES])
def test_a_wrong_type_anywhere_raises_nothing(name):
    value = json.loads(json.dumps({**STREAMS, **JSON_BODIES}[name]))
    for holder, key in list(places(value)):
        right = holder[key]
        for holder[key] in (None, True, -1, 1.5, "", "x", [], [[]], [{}], {}, {"type": {}}):
            assert_readable(encode_like(name, value))
        holder[key] = right


WORDS = sorted({word for body in BODIES.values() for word in body.split('"') if word.replace("-", "_").isidentifier()})
words = st.sampled_from([*WORDS, "error", "code", "STATE_DELTA", "context_append", "tpl_props_chunk", "\ud800", DONE])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.sampled_from([*STREAMS, *JSON_BODIES]), st.sampled_from([None, None, *DIALECT_NAMES]), st.data())
def test_a_changed_answer_raises_nothing(name, dialect, data):
    value = json.loads(json.dumps({**STREAMS, **JSON_BODIES}[name]))
    for _ in range(data.draw(st.integers(1, 3))):
        spots = list(places(value))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[data.draw(st.just(key) | words) if isinstance(holder, dict) else key] = data.draw(values)
    assert_readable(encode_like(name, value).encode("utf-8", "surrogatepass"), dialect)


@given(st.sampled_from(sorted(BODIES)), st.integers(0, 1500), st.integers(0, 20), st.binary(max_size=8))
def test_damaged_bytes_raise_nothing(name, start, length, noise):
    body = BODIES[name].encode()
    start %= len(body)
    assert_readable(body[:start] + noise + body[start + length :])


def test_patches_that_double_the_state_stop_at_the_limit():
    answer = read(run(typed("STATE_DELTA", delta=[{"op": "copy", "from": "", "path": f"/{n}"} for n in range(60)])))
    assert ("limit of 4 MiB" in answer.error, answer.error_status) == (True, None)
