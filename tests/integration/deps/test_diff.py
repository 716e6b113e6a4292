"""Both versions of a diff get the packages that were fetched for the working folder."""

import pytest

from dryrig import diff
from support import write
from support.dependencies import PRINTS, fetch, plugin
from support.diffs import commit

pytestmark = pytest.mark.sandbox


@pytest.fixture
def folder(registry, tmp_path):
    files = {"hook.py": PRINTS, "requirements.txt": "greet"}
    return commit(plugin(tmp_path / "p", "python3 $CLAUDE_PLUGIN_ROOT/hook.py", files))


def test_both_versions_get_the_cache(folder):
    fetch(write(folder, {"hook.py": f"{PRINTS}print('more')\n"}))
    (change,) = diff("HEAD", folder, budget=0.1).changes
    assert change.old
    assert change.new.split() == [*change.old.split(), "more"]


def test_packages_that_fit_only_one_version_are_undecided(folder):
    fetch(write(folder, {"requirements.txt": "greet>=1"}))
    assert diff("HEAD", folder, budget=0.1).verdict == "undecided"
