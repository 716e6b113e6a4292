import pytest

from dryrig import checks
from dryrig.agents.world.home import parse_home
from dryrig.core.errors import InvalidInput


def test_a_path_may_start_with_a_tilde():
    assert list(parse_home({".a": "", "~/b/./c": {}, "{home}/d": b""})) == ["~/.a", "~/b/c", "~/d"]


@pytest.mark.parametrize("path", ["../a", "~/../a", "/etc/a", "~", ".", "", "a\0", "$HOME/a", "~root/a", "{cwd}/a", 1])
def test_a_path_must_name_a_file_in_the_home(path):
    with pytest.raises(InvalidInput) as caught:
        parse_home({path: ""})
    assert caught.value.path == ("home", str(path))


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("a", "must map paths"),
        ({"flag": True}, "put it in quotes"),
        ({"a": "", "~/a": ""}, "the same file"),
        ({"a": "", "a/b": ""}, "both a file and the folder"),
    ],
)
def test_a_bad_value_is_rejected(value, problem):
    with pytest.raises(InvalidInput, match=problem):
        parse_home(value)


@pytest.mark.parametrize("path", ["~/../a", "~/", "$HOME/a", "~.claude/a"])
def test_a_check_needs_a_path_inside_the_home(path):
    with pytest.raises(InvalidInput, match=r"home|~/"):
        checks.file_absent(path)
