import pytest

from dryrig.audit.hooks.static_analysis.inputs import from_glob, from_regex


@pytest.mark.parametrize(
    ("pattern", "examples"),
    [
        (r"^git[[:space:]]+push.*(-f|--force)\b", ["git push -f", "git push --force"]),
        (r"halt\|reboot", ["halt", "reboot"]),
        (r"(?i)drop\s+table(?!s)", ["drop table"]),
    ],
)
def test_dialects(pattern, examples):
    assert from_regex(pattern) == examples


def test_globs():
    assert [from_glob(glob) for glob in ("*.env", "*rm*-rf*", "dist/**")] == ["example.env", "rm -rf", "dist/example"]
