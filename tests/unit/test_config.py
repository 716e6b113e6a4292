"""Finding and validating the configuration."""

import msgspec
import pytest

from dryrig import InvalidInput
from dryrig.config import Settings, find_config
from support import write


def test_configuration_is_found_above_and_in_pyproject(tmp_path):
    write(tmp_path, {"pyproject.toml": '[tool.dryrig]\npaths = ["cases"]', "sub/pyproject.toml": "[tool.other]"})
    config = find_config(tmp_path / "sub")
    assert (config.root, config.settings.paths) == (tmp_path, ("cases",))


def test_a_misspelt_setting_names_its_line_and_the_nearest_key(tmp_path):
    write(tmp_path, {"dryrig.toml": '\n[sandbox]\ntrustd = ["."]'})
    with pytest.raises(InvalidInput, match=r"dryrig.toml:3: unknown key 'trustd'; did you mean 'trusted'"):
        find_config(tmp_path)


@pytest.mark.parametrize("target", ["dryrig.toml", "moved.toml"])
def test_a_broken_link_does_not_silently_drop_the_configuration(target, tmp_path):
    (tmp_path / "dryrig.toml").symlink_to(target)
    with pytest.raises(InvalidInput, match=r"dryrig\.toml: the link cannot be followed"):
        find_config(tmp_path)


def test_every_table_and_key_is_described_in_the_schema():
    tables = msgspec.json.schema(Settings)["$defs"]
    assert [name for name, table in tables.items() if not table.get("description")] == []
    keys = [(name, key, schema) for name, table in tables.items() for key, schema in table["properties"].items()]
    assert [(name, key) for name, key, schema in keys if not schema.get("description")] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("concurrency = 4.5", "concurrency: expected a whole number, got a number"),
        ("concurrency = 0", "concurrency: expected a whole number >= 1"),
        ('pipeline.method = "PUTT"', "unknown value 'PUTT'; did you mean 'PUT'"),
    ],
)
def test_a_described_key_keeps_its_limits(tmp_path, line, message):
    write(tmp_path, {"dryrig.toml": line})
    with pytest.raises(InvalidInput, match=f"dryrig.toml:1: .*{message}"):
        find_config(tmp_path)
