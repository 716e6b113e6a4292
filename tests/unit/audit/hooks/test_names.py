import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.names import hook_names

ROOT = '"${CLAUDE_PLUGIN_ROOT}"'


def stop(command, **fields):
    return Hook(event="Stop", command=command, **fields)


@pytest.mark.parametrize(
    ("hook", "name"),
    [
        (stop(f"bash {ROOT}/hooks/guard.sh 2>/dev/null || true"), "guard.sh"),
        (stop(f"{ROOT}/bin/dispatch check-branch --quiet"), "dispatch check-branch"),
        (stop(f"node {ROOT}/run.cjs {ROOT}/scripts/notify.mjs"), "notify.mjs"),
        (stop(f"sh -c 'cd {ROOT} && uv run --with rich lint.py --config rules.js'"), "lint.py"),
        (stop("python3", args=("a b/check.py", "staged")), "check.py staged"),
        (stop("jq -r .tool_input.file_path | xargs -r npx prettier --write"), "npx prettier"),
        (stop('[ "$(cat)" = x ] || npm run lint'), "npm run lint"),
        (stop("if grep -q x; then echo 'Never push to main' >&2; exit 2; fi"), 'echo "Never push to main"'),
        (stop("exit 2"), '"exit 2"'),
        (stop("x=1; make all", entry={"statusMessage": "Building..."}), '"Building"'),
        (
            stop("Decide whether the tests were run before stopping.", kind="prompt"),
            'prompt "Decide whether the tests..."',
        ),
        (stop("https://me:pw@example.test/hooks/T0KEN", kind="http"), "http example.test"),
    ],
)
def test_a_hook_is_named_after_what_it_does(hook, name):
    assert hook_names([hook]) == [f"Stop {name}"]


def test_hooks_that_would_share_a_name_get_what_tells_them_apart():
    hooks = [
        stop("lint/run.sh"),
        stop("test/run.sh"),
        stop("check.sh --fast"),
        stop("check.sh"),
        stop("review.py", condition="Bash(git push *)"),
        stop("review.py", condition="Bash(git commit *)"),
        *[stop("twin.sh")] * 2,
    ]
    assert [name.removeprefix("Stop ") for name in hook_names(hooks)] == [
        *("run.sh lint", "run.sh test", "check.sh --fast", "check.sh"),
        *("review.py if Bash(git push *)", "review.py if Bash(git commit *)", "twin.sh", "twin.sh #2"),
    ]


def test_a_name_holds_no_secret():
    assert "hunter2" not in hook_names([stop("export PASSWORD=hunter2x9")])[0]


WORDS = st.sampled_from(["a/x.sh", "b/x.sh", "x.sh", "a", "--b", "#2", "'", "&&", "echo", "$(", ">", ""])


@given(st.lists(st.lists(WORDS, max_size=4).map(" ".join).map(stop), max_size=6))
def test_names_are_unique_and_do_not_depend_on_the_order(hooks):
    names = hook_names(hooks)
    assert len(set(names)) == len(hooks)
    assert sorted(hook_names(hooks[::-1])) == sorted(names)
