"""Which files under a folder may hold cases, and in which order."""

import pytest

from dryrig.cases.discovery import case_files
from dryrig.config import find_config


@pytest.fixture
def project(tmp_path):
    names = ("z.json", "a/b/c.yaml", "a/d.dryrig.yaml", "e/f.JSONL", "notes.txt", "dryrig.toml", "dryrig.lock.json")
    skipped = (".hidden.json", ".git/a.json", "node_modules/a.json", "venv/pyvenv.cfg", "venv/lib/a.dryrig.json")
    for name in (*names, *skipped):
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).touch()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/g.dryrig.json").touch()
    links = {"linked": "../outside", "a/up": "..", "loop": "loop", "same.json": "z.json", "broken.json": "nowhere"}
    for name, target in links.items():
        (tmp_path / "project" / name).symlink_to(target)
    return tmp_path / "project"


def names(project, paths):
    return [str(file.relative_to(project)) for file, _ in case_files(paths, find_config(project)).values()]


def test_a_named_folder_gives_each_real_file_once_with_its_own_files_first(project):
    expected = ["broken.json", "same.json", "a/d.dryrig.yaml", "a/b/c.yaml", "e/f.JSONL", "linked/g.dryrig.json"]
    assert names(project, [project]) == expected


def test_the_default_search_takes_only_files_named_as_cases_and_follows_no_link(project):
    assert names(project, []) == ["a/d.dryrig.yaml"]
