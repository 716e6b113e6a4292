import pytest

from dryrig.core.shell_words import actions


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A=1 sudo rm -rf '/a b' 2>&1 && ls", [["rm", "-rf", "/a b"], ["ls"]]),
        ('echo "a > b">>/x 2> "/y z" >&2', [[">", "/x"], [">", "/y z"], ["echo", "a > b"]]),
        ("bash -ec 'touch /a; ls' # > /no", [["touch", "/a"], ["ls"]]),
        ("cat > out <<END\nrm -rf /\nEND", [[">", "out"], ["cat"]]),
        ("if test -f a; then ./b.sh &>/log; fi", [["test", "-f", "a"], ["./b.sh"], [">", "/log"], ["fi"]]),
    ],
)
def test_what_a_line_does(line, expected):
    assert list(actions(line)) == expected
