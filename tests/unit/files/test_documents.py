"""Reading files as editors and exports save them."""

from pathlib import Path

import pytest

from dryrig.files.documents import parse_documents, read_documents
from dryrig.files.yaml_documents import parse_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["a.json", "a.JSONL", "a.Yml"])
def test_encodings_line_endings_and_letter_case(tmp_path, name, encoding):
    (tmp_path / name).write_bytes('\r\n{"id": "café"}\r\n\r\n'.encode(encoding))
    assert [document.data for document in read_documents(tmp_path / name)] == [{"id": "café"}]


def test_yaml_values_stay_as_typed():
    assert parse_yaml("day: 2026-01-02\nno: on\n1: x", "f")[0].data == {"day": "2026-01-02", "no": "on", "1": "x"}


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", '[\n  "\\ud83d\\ude00"\n]'), ("a.json", '["\\ud83d\\ude00"]'), ("a.yaml", '- "\\ud83d\\ude00"')],
)
def test_an_escaped_emoji_is_one_character(name, text):
    assert [document.data for document in parse_documents(text, Path(name))] == [["\U0001f600"]]
