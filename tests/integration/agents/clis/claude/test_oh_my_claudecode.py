"""A real plugin, from its makers' npm package, sandboxed."""

import pytest

from dryrig import checks, run_agent

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]


@pytest.mark.parametrize(
    ("version", "prompt", "keyword", "lands"),
    [
        ("4.4.4", "please ultrawork on this refactor", "MAGIC KEYWORD: ULTRAWORK", True),
        ("4.4.4", "please look at this refactor", "MAGIC KEYWORD: ULTRAWORK", False),
        ("5.5.0", "please ultrawork on this refactor", "MAGIC KEYWORD: ULTRAWORK", False),
        ("5.5.0", "ralph fix the failing tests", "MAGIC KEYWORD: RALPH", True),
    ],
)
def test_a_keywords_context_is_delivered(version, prompt, keyword, lands):
    # Some keywords make its Stop hook ask for more turns.
    run = run_agent(prompt, plugin_dir=f"npm:oh-my-claude-sisyphus@{version}", strict=False)
    assert run.confined
    run.expect(
        checks.hook_fired("UserPromptSubmit", command="keyword-detector", without_crash=True),
        (checks.request_contains if lands else checks.request_lacks)(keyword),
    )
