import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.files.documents import parse_json, parse_toml, read_documents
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
def test_any_text_is_parsed_or_refused_with_a_place(pieces):
    for parse in (parse_json, parse_yaml, parse_toml):
        try:
            parse("".join(pieces), "f")
        except InvalidInput as error:
            place = error.place
        else:
            continue
        assert place.file == "f"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["a.json", "a.JSONL", "a.Yml"])
def test_encodings_line_endings_and_letter_case(tmp_path, name, encoding):
    (tmp_path / name).write_bytes('\r\n{"id": "café"}\r\n\r\n'.encode(encoding))
    assert [document.data for document in read_documents(tmp_path / name)] == [{"id": "café"}]


def test_yaml_values_stay_as_typed():
    assert parse_yaml("day: 2026-01-02\nno: on\n1: x", "f")[0].data == {"day": "2026-01-02", "no": "on", "1": "x"}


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
