"""Properties of the parsers, and files that are made to exhaust them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.files.documents import parse_documents, parse_json, parse_toml, read_documents
from dryrig.files.yaml_documents import parse_yaml

TEXT = st.text(st.sampled_from('ab/*,]}"\\\n :#é\u2028'), max_size=8)

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=15,
)


@given(VALUES)
def test_comments_and_trailing_commas_change_nothing(value):
    lines = json.dumps([value], indent=1).split("\n")
    noisy = [
        line + ("," if following.strip()[:1] in ("]", "}") else "") + ' /* "a, */ // b"'
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
    ]
    assert parse_json("\n".join(noisy), "f").data == [value]


@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=5))
def test_every_key_is_found_on_its_line(mapping):
    text = json.dumps(mapping, indent=1)
    for document in (parse_json(text, "f"), *parse_yaml(text, "f")):
        for key in mapping:
            assert text.split("\n")[document.place((key,)).line - 1].startswith(f" {json.dumps(key)}:")


@given(st.lists(st.sampled_from([*'{}[],:"\n\t -&*!?|>%#=.a1', "!!int ", "<<: ", "---\n", "&a ", "*a", "/*", "\0"])))
def test_any_text_is_parsed_or_rejected_with_a_place(pieces):
    for parse in (parse_json, parse_yaml, parse_toml):
        try:
            parse("".join(pieces), "f")
        except InvalidInput as error:
            place = error.place
        else:
            continue
        assert place.file == "f"


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'{\n"id": 1,\n"id": 2}', "a.json:3: the key 'id' appears twice"),
        ("a.yaml", b"id: 1\nid: 2", "a.yaml:2: .*duplicate key"),
        ("a.json", b'{\n"id": "x', "a.json:2: .*cut short"),
        ("a.jsonl", b'{}\n\n{"id" 1}', "a.jsonl:3: invalid JSON"),
        ("a.json", b'{"n": NaN}', "NaN is not"),
        ("a.json", b'{\n"id": "caf\xe9"}', "a.json:2: not valid UTF-8"),
        ("a.json", b"[" * 200 + b"]" * 200, "nested deeper"),
        ("a.json", b"[" * 200_000, "nested deeper"),
        ("a.yaml", b"[" * 200_000, "nested deeper"),
        ("a.yaml", b"&a [*a]", "nested deeper"),
        ("a.yaml", LAUGHS.encode(), "more than the limit"),
        ("a.yaml", b"x: !!python/object/apply:os.getcwd []", "a.yaml:1: invalid YAML"),
    ],
    ids=range(12),
)
def test_a_bad_file_names_its_place_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInput, match=message):
        read_documents(tmp_path / name)


REJECTED = [
    ("a.json", '```json\n{"a": 1}\n```', ":1: .*Markdown fence"),
    ("a.yaml", "```yaml\na: 1\n```", ":1: .*Markdown fence"),
    ("a.toml", "```toml\na = 1\n```", ":1: .*Markdown fence"),
    ("a.json", "{\n\u201ca\u201d: 1}", ":2: .*left double quotation mark.*typographic quotes"),
    ("a.toml", "\na = \u201cb\u201d", ":2: .*left double quotation mark.*typographic quotes"),
    ("a.toml", "a =\u00a01", ":1: .*no-break"),
    ("a.json", '{\n<<<<<<< HEAD\n"a": 1}', ":2: .*merge conflict"),
    ("a.jsonl", "{}\n<<<<<<< HEAD\n{}", ":2: .*merge conflict"),
    ("a.toml", "a = 1\n<<<<<<< HEAD\nb = 1", ":2: .*merge conflict"),
    ("a.yaml", "a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> main", ":3: .*merge conflict"),
    ("a.json", '{"id": 1}\n{"id": 2}', r":2: .*\.jsonl"),
    ("a.yaml", "a:\n\tb: 1", ":2: .*not tabs"),
    ("a.yaml", 'a: "\\d"', ":1: .*single quotes"),
    ("a.toml", 'a = "\\d"', ":1: .*single quotes"),
    ("a.toml", "a = 1\nb = [", ":2: invalid TOML"),
    ("a.json", '{"a": 1,\n"b": "\\ud83d"}', ":2: .*half of a character"),
    ("a.yaml", 'a: 1\nb: "\\ud83d"', ":2: .*half of a character"),
    ("a.json", "[1,\n1e999]", ":2: .*too large"),
    ("a.yaml", "a: 1\nb: .nan", ":2: .*not a number"),
    ("a.yaml", "a: 0x" + "f" * 4000, ":1: .*too large"),
    ("a.toml", "\n" + "a." * 50_000 + "a = 1", ":2: nested deeper"),
    ("a.json", "[" + "1," * 2_000_000 + "1]", ":1: .*2,000,000 values"),
    ("a.yaml", "#" * (8 * 2**20 + 1), ": .*8 MiB for YAML"),
    ("a.yaml", f"a: &a {'x' * 4000}\nb: &b [{'*a,' * 100}]\nc: [{'*b,' * 100}]", ":1: with its aliases expanded"),
]


@pytest.mark.parametrize(("name", "text", "message"), REJECTED, ids=[name + message for name, _, message in REJECTED])
def test_a_rejection_names_file_line_and_cause(name, text, message):
    with pytest.raises(InvalidInput, match=name + message):
        parse_toml(text, name) if name.endswith("toml") else parse_documents(text, Path(name))
