import random
import re

import pytest

from dryrig.core.errors import InvalidInput
from dryrig.files.plain_yaml import parse_plain_yaml
from dryrig.files.yaml_documents import parse_yaml
from support import REPOSITORY

SCALARS = "no on ~ null True 010 0o10 0x1F 1_000 1e3 1.5 -0 +1 .5 1. 1:30 2026-01-02 1.0.0 --force ./x '1' = a:b é"
PIECES = [
    *("a", "b c", ":", ": ", " ", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", '"', "'", " #", "|\n  ", ">-\n  "),
    *("\\n", "\\/", "?", "1", ".", "_", "~", "😀", "---\n", "*a", "&a ", "!", "%", "<<", "\t", "\x85", "\nj: ", "\n- "),
]


def view(documents):
    return [(repr(document.data), document.find_lines()) for document in documents]


def test_the_examples_of_the_docs_are_plain_and_read_the_same():
    pages = [path.read_text() for path in (REPOSITORY / "docs").rglob("*.md")]
    examples = [example for page in pages for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    read = {text: documents for text in examples if (documents := parse_plain_yaml(text, "f"))}
    assert len(read) > len(examples) / 2
    for text, documents in read.items():
        assert view(documents) == view(parse_yaml(text, "f"))


@pytest.mark.parametrize("scalar", SCALARS.split())
def test_a_scalar_has_its_value_in_yaml_1_2(scalar):
    text = f"{scalar}: [{scalar}]\n"
    assert view(parse_plain_yaml(text, "f")) == view(parse_yaml(text, "f"))


def test_whatever_is_read_is_read_the_same():
    choose, read = random.Random(0), 0
    for _ in range(3000):
        text = choose.choice(["", "k: ", "k: [", "- {a: "]) + "".join(choose.choices(PIECES, k=choose.randint(1, 6)))
        text += choose.choice(["\n", "]", "}"])
        if (documents := parse_plain_yaml(text, "f")) is not None:
            assert view(documents) == view(parse_yaml(text, "f")), text
            read += 1
    assert read > 300


@pytest.mark.parametrize("text", ["a: 1\na: 2", "a: .inf", "a: [", '"\\ud83d"', "{a}: b", "[" * 102 + "]" * 102])
def test_an_error_is_left_to_the_full_parser(text):
    assert parse_plain_yaml(text, "f") is None
    with pytest.raises(InvalidInput):
        parse_yaml(text, "f")
