import pytest

from dryrig.agents.dependencies.entries import manifest_digest
from support import write


@pytest.mark.parametrize("line", ["./lib", "-e ./lib", "rules @ file:./lib", "./lib[fast]  # Ours"])
def test_an_edit_to_a_local_package_changes_the_digest(tmp_path, line):
    write(tmp_path, {"requirements.txt": line, "lib/rules/__init__.py": "BLOCK = True", "hook.py": ""})
    before = manifest_digest(tmp_path, "requirements.txt")
    write(tmp_path, {"hook.py": "import rules"})
    assert manifest_digest(tmp_path, "requirements.txt") == before
    write(tmp_path, {"lib/rules/__init__.py": "BLOCK = False"})
    assert manifest_digest(tmp_path, "requirements.txt") != before
