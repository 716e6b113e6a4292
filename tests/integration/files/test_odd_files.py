"""Files as editors, chats and exports leave them, and files that are made to exhaust a parser."""

import os
import shutil
from pathlib import Path

import pytest

from dryrig import InvalidInput, load_plugin, run_agent
from dryrig.agents.clis.claude.inspection.listings import read_marketplace
from dryrig.config import Config, find_config
from dryrig.core import jsonpath as jsonpaths
from dryrig.core.value_paths import find
from dryrig.evals.lock import read_lock
from dryrig.files.documents import parse_documents, parse_toml, read_bytes
from dryrig.runs.reader import SavedRun
from support import DATA, write

REFUSED = [
    ("a.json", '```json\n{"a": 1}\n```', ":1: .*found '`'"),
    ("a.yaml", "```yaml\na: 1\n```", ":1: .*found character '`'"),
    ("a.toml", "```toml\na = 1\n```", ":1: .*found '`'"),
    ("a.json", "{\n\u201ca\u201d: 1}", ":2: .*left double quotation mark"),
    ("a.toml", "\na = \u201cb\u201d", ":2: .*left double quotation mark"),
    ("a.toml", "a =\u00a01", ":1: .*no-break"),
    ("a.json", '{\n<<<<<<< HEAD\n"a": 1}', ":2: .*found '<'"),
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


@pytest.mark.parametrize(("name", "text", "message"), REFUSED, ids=[name + message for name, _, message in REFUSED])
def test_a_refusal_names_file_line_and_cause(name, text, message):
    with pytest.raises(InvalidInput, match=name + message):
        parse_toml(text, name) if name.endswith("toml") else parse_documents(text, Path(name))


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", '[\n  "\\ud83d\\ude00"\n]'), ("a.json", '["\\ud83d\\ude00"]'), ("a.yaml", '- "\\ud83d\\ude00"')],
)
def test_an_escaped_emoji_is_one_character(name, text):
    assert [document.data for document in parse_documents(text, Path(name))] == [["\U0001f600"]]


@pytest.mark.parametrize("target", ["dryrig.toml", "moved.toml"])
def test_a_broken_link_does_not_silently_drop_the_configuration(target, tmp_path):
    (tmp_path / "dryrig.toml").symlink_to(target)
    with pytest.raises(InvalidInput, match=r"dryrig\.toml: the link cannot be followed"):
        find_config(tmp_path)


def test_names_that_no_file_can_have(tmp_path):
    with pytest.raises(InvalidInput, match="no file can have"):
        Config(tmp_path).resolve("a\0")
    with pytest.raises(InvalidInput, match="no file can have"):
        read_bytes(tmp_path / "a\0")
    with pytest.raises(InvalidInput, match="is not UTF-8"):
        load_plugin("caf\udce9")


def test_a_lock_that_powershell_saved_opens_and_a_damaged_one_names_its_line(tmp_path):
    sample, copy = DATA / "formats/lock-1/dryrig.lock.json", tmp_path / "lock.json"
    copy.write_text(sample.read_text(), encoding="utf-16")
    assert read_lock(copy) == read_lock(sample)
    copy.write_text('{\n"format": 1,\n?}')
    with pytest.raises(InvalidInput, match=r"lock\.json:3: the lock is damaged"):
        read_lock(copy)


def test_a_pipe_in_a_run_folder_is_not_waited_for(tmp_path):
    folder = Path(shutil.copytree(DATA / "formats/store-1/shard", tmp_path / "run"))
    (folder / "plan.json").unlink()
    os.mkfifo(folder / "plan.json")
    with pytest.raises(InvalidInput, match=r"plan\.json: not a regular file"):
        _ = SavedRun(folder).plan


def test_jsonpaths_that_cannot_be_followed(monkeypatch):
    monkeypatch.setattr(jsonpaths, "MAX_MATCHES", 100)
    nested = [[[[[[[[[[[["a"]]]]]]]]]]]]
    assert len(find(nested, "$..*..*")) == 66
    with pytest.raises(InvalidInput, match="limit of 100 values"):
        find(nested, "$..*..*..*")
    for path in ("$[?search(@, '[a')]", "$[?typeof(@) == 'x' || is(@, 'str') || value(@.b) == 1 || typeof(1) == 1]"):
        with pytest.raises(InvalidInput, match=r"JSONPath|cannot be followed"):
            find(["a"], path)
    assert find(["ab", "b"], "$[?match(@, 'b')]") == find(["ab", "b"], "$[?@ =~ /b/]") == [("$[1]", "b")]


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_control_characters_in_front_matter_count_as_they_do_for_the_cli(cli, tmp_path):
    forms = ("description: one{}two", "x: y{}description: one", "{}description: one", "description: one\n# a{}")
    headers = [form.format(character) for form in forms for character in "\0\x01\r\x1b\x85\u2028"]
    skills = {f"skills/s{number}/SKILL.md": f"---\n{header}\n---\nBody\n" for number, header in enumerate(headers)}
    root = write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}, **skills})
    offered = run_agent("hello", cli=cli, plugin_dir=root, sandbox=False, strict=False).model_requests[0].skills
    expected = {skill.name for skill in load_plugin(root, cli=cli).skills if skill.offered}
    assert 0 < len(expected) < len(headers)
    assert {name for name in offered if name.startswith("demo:")} == expected


@pytest.mark.parametrize(
    "change",
    [{"name": "My Market"}, {"name": ""}, {"name": "a..b"}, {"owner": {}}, {"metadata": None}, {"version": 1}],
    ids=str,
)
def test_a_marketplace_that_claude_code_cannot_add(change, tmp_path):
    """As `claude plugin marketplace add` of 2.1.358 answered."""
    sound = {"name": "A.b_c-1", "owner": {"name": "us"}, "plugins": [{"name": "demo", "source": "./"}]}
    for listing, codes in ((sound, []), (sound | change, ["marketplace-invalid"])):
        write(tmp_path, {".claude-plugin/marketplace.json": listing})
        assert [warning.code for warning in read_marketplace(tmp_path).warnings] == codes


def test_a_command_beside_the_manifest_is_not_also_taken_for_a_skill(tmp_path):
    files = {"plugin.json": {"name": "demo"}, "commands/go.md": "---\nname: go\ndescription: Go\n---\nGo"}
    write(tmp_path / ".claude-plugin", files)
    (message,) = [warning.message for warning in load_plugin(tmp_path).warnings if warning.code == "misplaced"]
    assert "SKILL.md" not in message
