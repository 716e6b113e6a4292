import json
import subprocess
import sys

import pytest

from dryrig.mutation.code_operators import code_changes


def mutants(language, code, operator, path=""):
    texts = [change.text() for change in code_changes(language, code, path) if change.operator == operator]
    assert None not in texts
    return texts


def subjects(language, code, operator="drop-alternative"):
    changes = sorted(code_changes(language, code), key=lambda change: change.offset)
    return [change.subject for change in changes if change.operator == operator and change.text()]


def run(language, code):
    argv = {"shell": ["bash", "-c"], "python": [sys.executable, "-c"], "javascript": ["node", "-e"]}[language]
    return subprocess.run([*argv, code], capture_output=True, text=True, input="", check=True).stdout.strip()


def js(*values):
    return pytest.param("javascript", *values, marks=pytest.mark.needs("node"))


@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("shell", "echo 'exit 2' # exit 2\n[ -f é ] && exit 2", "echo 'exit 2' # exit 2\n[ -f é ] && exit 1"),
        ("shell", "rc=2; width=2; exit $rc", "rc=1; width=2; exit $rc"),
        ("shell", "bash -c 'ls; exit 2'", "bash -c 'ls; exit 1'"),
        ("shell", 'python3 -c "import sys; sys.exit(2)"', 'python3 -c "import sys; sys.exit(1)"'),
        ("shell", "python3 - <<'E'\nraise SystemExit(2)\nE\n", "python3 - <<'E'\nraise SystemExit(1)\nE\n"),
        ("shell", "node -e 'process.exit(2)'", "node -e 'process.exit(1)'"),
        ("python", "print('é', 2); sys.exit(2)  # exit(2)", "print('é', 2); sys.exit(1)  # exit(2)"),
        ("python", "BLOCK = 2\nsys.exit(BLOCK)", "BLOCK = 2\nsys.exit(1)"),
        ("python", "\ufeffx = 2\r\nsys.exit(2 if x else 0)\r\n", "\ufeffx = 2\r\nsys.exit(1 if x else 0)\r\n"),
        ("python", "def n(): return 2\ndef main(): return 2", "def n(): return 2\ndef main(): return 1"),
        ("javascript", "log('é', 2); process.exit(2) // exit(2)", "log('é', 2); process.exit(1) // exit(2)"),
        ("javascript", "process.exitCode = a ? 2 : 0", "process.exitCode = a ? 1 : 0"),
    ],
)
def test_only_a_real_exit_with_2_is_changed(language, code, expected):
    assert mutants(language, code, "exit-2-to-1") == [expected]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", '# deny\n[ "$a" = deny ]; case $a in deny) ;; esac; echo "we deny it"; decide HERE'),
        ("shell", r'echo "{\"permissionDecision\": \"HERE\"}"'),
        ("shell", "jq -n '{permissionDecision: \"HERE\"}'"),
        ("shell", 'cat <<E\n{"permissionDecision": "HERE"}\nE\n'),
        ("python", '"deny"\nif a == "deny" or a in ("deny",): b = {"deny": c["deny"], "decision": "HERE"}'),
        ("javascript", "if (a === 'deny') b = {'deny': c['deny'], permissionDecision: 'HERE'} // 'deny'"),
    ],
)
def test_deny_becomes_ask_only_where_it_is_an_answer(language, code):
    assert mutants(language, code.replace("HERE", "deny"), "deny-to-ask") == [code.replace("HERE", "ask")]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", r'a=x; echo "{\"hookSpecificOutput\": {\"k\": \"${a}\"}}"'),
        ("shell", 'printf \'{"hookSpecificOutput":{"k":"%s"}}\' x'),
        ("shell", 'a=x; cat <<E\n{\n "hookSpecificOutput": {\n "k": "${a}"\n }\n}\nE\n'),
        ("python", 'import json; print(json.dumps({"hookSpecificOutput": ({"k": "x"})}))'),
        ("python", 'import json; a = {}; a["hookSpecificOutput"] = {"k": "x"}; print(json.dumps(a))'),
        ("python", 'a = "x"; print(f\'{{"hookSpecificOutput": {{"k": "{a}"}}}}\')'),
        js("console.log(JSON.stringify({hookSpecificOutput: {k: 'x'}}))"),
        js("const hookSpecificOutput = {k: 'x'}; console.log(JSON.stringify({hookSpecificOutput}))"),
        js("const a = {}; a.hookSpecificOutput = {k: 'x'}; console.log(JSON.stringify(a))"),
    ],
)
def test_unnesting_moves_the_keys_to_the_top(language, code):
    [mutant] = mutants(language, code, "unnest-context")
    assert json.loads(run(language, code)) == {"hookSpecificOutput": {"k": "x"}}
    assert json.loads(run(language, mutant)) == {"k": "x"}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", "if true && true; then echo yes; else echo no; fi"),
        ("shell", "if ! false; then echo yes; else echo no; fi"),
        ("shell", "if grep -q a <<E\na\nE\nthen echo yes; else echo no; fi"),
        ("shell", "a=no; [ -n x ] && a=yes; echo $a; rm -f /nothing/here || true"),
        ("shell", "echo a | while read -r a; do test -z a || { echo yes; exit; }; echo no; done"),
        ("python", "if __name__ == '__main__':\n    print('yes' if 1 > 0 or 2 > 0 else 'no')"),
        js("if (1 > 0 || 2 > 0) console.log('yes'); else console.log('no') // if (a)"),
    ],
)
def test_a_negated_condition_takes_the_other_branch(language, code):
    [mutant] = mutants(language, code, "negate-condition")
    assert (run(language, code), run(language, mutant)) == ("yes", "no")


@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("shell", r"grep -E 'a(b|c)|[|]\|d'", ["a(b|c)", "b", "c", r"[|]\|d"]),
        ("shell", r"grep 'a\|b|c'; grep -F 'd|e'; echo '(f|g)'; jq '.h|.i'", ["a", "b|c"]),
        ("shell", 'x="a|b"; y="c|d"; [[ $1 =~ $x || $1 =~ ^(e|f)$ ]]', ["a", "b", "e", "f"]),
        ("shell", "case $1 in a|'b c') ;; *) ;; esac", ["a", "'b c'"]),
        ("shell", 'bad=(a "b c"); cmd=(git status); for p in "${bad[@]}"; do "${cmd[@]}"; done', ["a", '"b c"']),
        ("shell", """jq -e '.command | test("a|b")'""", ["a", "b"]),
        ("python", 're.search("(?i)a|"  # x|y\n "b", t); print("c|d")', ["a", "b"]),
        ("python", 'P = [("a", 1), ("b", 2)]\nC = ["git", "log"]\nfor p in P: run(C)', ['("a", 1)', '("b", 2)']),
        ("python", 'x.endswith(("a", "b")); "\\n".join(["c", "d"])', ['"a"', '"b"']),
        ("python", 'T = {"a": 1}\nfor k in T.items(): print({"b": 2})', ['"a"']),
        ("javascript", "/a|(?:b|c)/.test(x); new RegExp('d|e'); log('f|g')", ["a", "(?:b|c)", "b", "c", "d", "e"]),
        ("javascript", "const s = new Set(['a', 'b']); s.has(x); spawn('git', ['log', '-1'])", ["'a'", "'b'"]),
        ("javascript", "switch (x) { case 'a': case 'b': stop(); default: go() }", ["'a'", "'b'"]),
    ],
)
def test_alternatives_are_those_of_patterns(language, code, expected):
    assert subjects(language, code) == expected


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", """for w in $(echo a b c); do echo $w | grep -E 'a|'"b|c"; done; true"""),
        ("shell", "for w in $(echo a b c); do case $w in a|b) echo $w;; c) echo $w;; esac; done"),
        ("python", "print(*[w for w in 'abc' if w in ('a', 'b', 'c')])"),
        js("console.log([...'abc'].filter(w => ['a', 'b', 'c'].includes(w)).join(' '))"),
    ],
)
def test_each_mutant_loses_exactly_one_alternative(language, code):
    outputs = [" ".join(run(language, mutant).split()) for mutant in mutants(language, code, "drop-alternative")]
    assert sorted(outputs) == ["a b", "a c", "b c"]


def test_typescript_keeps_its_types():
    code = "type D = 'deny' | 'ask';\nconst d: D = 'deny';"
    assert mutants("javascript", code, "deny-to-ask", "a.ts") == ["type D = 'deny' | 'ask';\nconst d: D = 'ask';"]


@pytest.mark.parametrize(
    ("language", "code"), [("shell", "exit 2\nif"), ("python", "exit(2)\nif"), ("javascript", "exit(2);\nif (")]
)
def test_code_with_a_syntax_error_has_no_mutant(language, code):
    assert not any(change.text() for change in code_changes(language, code))
