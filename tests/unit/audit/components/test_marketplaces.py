"""One reader of marketplaces, under each CLI's format."""

import json

import pytest

from dryrig.audit.components import read_marketplace
from dryrig.audit.components.installed_copy import InstalledPlugin
from support.layouts import MANIFEST, markdown, write

MARKETPLACE = ".claude-plugin/marketplace.json"


def marketplace(*entries):
    return {MARKETPLACE: {"name": "shop", "owner": {"name": "us"}, "plugins": list(entries)}}


@pytest.mark.parametrize(("cli", "code"), [("claude", "bad-listing"), ("codex", None)])
def test_a_source_of_the_kind_local(tmp_path, cli, code):
    write(tmp_path, marketplace({"name": "a", "source": {"source": "local", "path": "./a"}}) | {"a/x": ""})
    (entry,) = read_marketplace(tmp_path, cli).entries
    assert (entry.diagnostic and entry.diagnostic.code, entry.source) == (code, None if code else tmp_path / "a")


@pytest.mark.parametrize(("cli", "declared"), [("claude", {"skills": "./more"}), ("codex", {})])
def test_whether_an_entry_adds_to_the_manifest(tmp_path, cli, declared):
    write(tmp_path, marketplace({"name": "a", "source": "./a", "skills": "./more"}) | {f"a/{MANIFEST}": {"name": "a"}})
    assert [entry.declared for entry in read_marketplace(tmp_path, cli).entries] == [declared]


def test_a_plugin_that_shares_the_root_is_copied_with_only_its_own_skills(tmp_path):
    skills = {f"skills/{name}/SKILL.md": markdown() for name in "ab"}
    root = write(tmp_path / "shop", marketplace({"name": "a", "source": "./", "skills": ["./skills/a"]}) | skills)
    (entry,) = read_marketplace(root, "claude").entries
    with InstalledPlugin(root, entry, "claude") as installed:
        assert json.loads((installed.folder / MANIFEST).read_text()) == {"name": "a", "skills": ["./skills/a"]}
        assert [path.name for path in (installed.folder / "skills").iterdir()] == ["a"]
