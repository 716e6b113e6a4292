import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig.http.sse import parse_sse


def parse(*chunks):
    return parse_sse(list(enumerate(chunks)))


def events(*chunks):
    return [(name, data) for name, data, _ in parse(*chunks).events]


def reading(chunks):
    stream = parse(*chunks)
    return events(*chunks), stream.unfinished, stream.stray_lines, stream.dataless


def every_split(body):
    for cuts in itertools.product((False, True), repeat=len(body) - 1):
        yield split_at(body, [index for index, cut in enumerate(cuts, start=1) if cut])


def split_at(body, cuts):
    return [body[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(body)])]


def by_the_standard(body):
    """The standard's steps on the whole text, with no thought for speed."""
    text = body.decode("utf-8", "replace").removeprefix("\ufeff")
    found, name, data = [], "", ""
    for line in re.split("\r\n|\r|\n", text)[:-1]:
        field, value = re.fullmatch("([^:]*):? ?(.*)", line, re.DOTALL).groups()
        if line == "":
            if data:
                found.append((name or "message", data[:-1]))
            name = data = ""
        elif field == "event":
            name = value
        elif field == "data":
            data += value + "\n"
    return found


RULES = {
    "named": (b"event: a\ndata: 1\n\n", [("a", "1")]),
    "the name resets": (b"event: a\ndata: 1\n\ndata: 2\n\n", [("a", "1"), ("message", "2")]),
    "the last name wins": (b"event: a\ndata: 1\nevent: b\n\n", [("b", "1")]),
    "no data, no event": (b"event: a\n\ndata: 2\n\n", [("message", "2")]),
    "one space is dropped": (b"data:  a \n\ndata:b\n\ndata:\tc\n\n", [("message", d) for d in (" a ", "b", "\tc")]),
    "lines are joined": (b"data: a\ndata\ndata: b: c\ndata:\n\n", [("message", "a\n\nb: c\n")]),
    "empty data": (b"data\n\n", [("message", "")]),
    "comments and ids": (b": hi\nid: 1\n\n: hi\n\nretry: 5\ndata: a\n: hi\n\n", [("message", "a")]),
    "field names are exact": (b"Data: a\n data: b\ndata : c\n\n", []),
    "every line end": (b"data: a\r\ndata: b\rdata: c\n\rdata: d\r\r", [("message", "a\nb\nc"), ("message", "d")]),
    "no other line end": ("data: a\u2028b\x85c\x0bd\x0ce\n\n".encode(), [("message", "a\u2028b\x85c\x0bd\x0ce")]),
    "one byte-order mark": ("\ufeffdata: \ufeffa\n\n\ufeffdata: b\n\n".encode(), [("message", "\ufeffa")]),
    "two byte-order marks": ("\ufeff\ufeffdata: a\n\n".encode(), []),
    "bad UTF-8": (b"data: \xff\xe2\x82\n\n", [("message", "\ufffd\ufffd")]),
    "an unfinished event is dropped": (b"data: a\n\ndata: b\n", [("message", "a")]),
}


@pytest.mark.parametrize(("body", "expected"), RULES.values(), ids=RULES)
def test_rules(body, expected):
    assert events(body) == expected
    assert events(*split_at(body, range(len(body)))) == expected


@pytest.mark.parametrize("body", ["\ufeffdata:é\r\n\r", "data:🚀\r\r\n:", "data\r\n\r\ndata"])
def test_every_way_to_split_the_bytes(body):
    whole = reading([body.encode()])
    assert whole[0]
    for chunks in every_split(body.encode()):
        assert reading(chunks) == whole, chunks


PIECES = ["data", "data:", "data: ", "event:", "id", ":", " ", "x", "\n", "\n\n", "\r", "\r\n", "é", "🚀", "\ufeff"]
pieces = st.sampled_from([piece.encode() for piece in PIECES]) | st.binary(max_size=2)


@given(st.lists(pieces, max_size=30).map(b"".join), st.data())
def test_any_bytes_read_as_the_standard_says_however_they_are_split(body, data):
    whole = reading([body])
    assert whole[0] == by_the_standard(body)
    for cut in range(len(body)):
        assert reading(split_at(body, [cut])) == whole
    assert reading(split_at(body, data.draw(st.lists(st.integers(0, len(body)))))) == whole


@pytest.mark.parametrize(
    ("tail", "unfinished"),
    [
        (b"", None),
        (b": bye\n", None),
        (b"\n \t", None),
        (b"data: b\n", "b"),
        (b"data: b\ndata: c", "b\nc"),
        (b"event: tpl\n", ""),
        (b"id: 2\n", ""),
        (b"da", ""),
        (b": pi", ""),
    ],
)
def test_a_dropped_tail_is_reported(tail, unfinished):
    assert parse(b"data: a\n\n" + tail).unfinished == unfinished


def test_an_event_has_the_time_of_its_blank_line():
    stream = parse_sse([(1.0, b"data: a\n"), (2.0, b"\ndata: b\r\n\r"), (3.0, b"\n")])
    assert stream.events == [("message", "a", 2.0), ("message", "b", 2.0)]


def test_a_long_line_in_many_chunks():
    assert events(b"data: ", *[b"x" * 50] * 100_000, b"\n\n") == [("message", "x" * 5_000_000)]
