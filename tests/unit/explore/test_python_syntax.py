import textwrap

import pytest

from dryrig.explore.languages.python import Python
from dryrig.explore.script import Constant


def parse(code):
    return Python().parse("hook.py", textwrap.dedent(code))


def test_constants_have_their_kind_and_leave_out_docstrings():
    script = parse('''\
        """Text."""
        if re.search("a|b", x) or fnmatch(x, "*.py") or x in ("c",) or x.endswith("d"):
            print("e")
        TABLE = {r"rm\\s": 1}
        if __name__ == "__main__": pass
    ''')
    assert script.constants == (
        Constant(2, "a|b", "regex", True),
        Constant(2, "*.py", "glob", True),
        Constant(2, "c", "text", True),
        Constant(2, "d", "text", True),
        Constant(3, "e"),
        Constant(4, r"rm\s", "regex"),
    )


def test_exits_and_conditions():
    script = parse("""\
        BLOCK = 2
        def helper(): return 5
        def run():
            if (a and
                b):
                try:
                    return BLOCK
                except OSError:
                    raise SystemExit("no")
            else:
                sys.exit()
        sys.exit(run())
    """)
    assert script.exits == {7: 2, 9: 1, 11: 0}
    assert script.conditions == {7: range(4, 6), 9: range(8, 9), 11: range(4, 6)}


def test_references_follow_imports_and_named_scripts():
    script = parse("""\
        import json, rules
        from ..core import engine
        run(["bash", f"{root}/scripts/check.sh"])
    """)
    assert {"rules.py", "./../core/engine.py", "./../core/__init__.py", "scripts/check.sh"} <= set(script.references)
    assert "json.py" not in script.references


def test_syntax_of_a_later_python_still_has_its_lines():
    script = parse("""\
        type Name = str
        def first[T](items: list[T]) -> T:
            print(f"{items["a"]}")
            return "kept"
    """)
    assert script.statements == {1, 3, 4}
    assert Constant(4, "kept") in script.constants


@pytest.mark.parametrize("text", ["def (:\n", "import os\r\nf()\r\n", "import os\nf('\ufffd')", "(" * 500, "'''", "\\"])
def test_an_odd_file_is_left_as_it_is(text):
    assert Python().rewrite(Python().parse("hook.py", text)) is None
