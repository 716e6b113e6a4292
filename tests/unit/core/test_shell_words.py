import pytest

from dryrig.core.shell_words import actions, leaves_background_job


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


def test_a_job_in_the_background():
    lines = ["a &", "(a; b) & c", "a && b", "a 2>&1 &>f |& b", "echo 'a & b'", "a & wait"]
    assert [line for line in lines if leaves_background_job(line)] == lines[:2]
