"""The explorer learns inputs from what a hook compares, so it learns what the hook's private files hold too."""

import subprocess

import pytest

from support import dryrig, hooks, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("jq", "git")]

GUARD = """#!/bin/bash
source .env
cmd=$(jq -r .tool_input.command)
if [[ $cmd == *"$DB_HOST"* ]]; then echo "Not on $DB_HOST" >&2; exit 2; fi
if grep -qEf names.local.txt <<<"$cmd"; then echo "A name" >&2; exit 2; fi
if [[ $cmd == *"$SERVICE_KEY"* ]]; then echo "A key" >&2; exit 2; fi
if [[ $cmd == *dropdb* ]]; then echo "Keep the database" >&2; exit 2; fi
"""
WAITING = "#!/bin/bash\nsource .env\nif [[ $CHAT_TOKEN == xoxb-* ]]; then touch sent; fi\n"
LOST = """#!/bin/bash\nsource .env\necho "{\\"additionalContext\\": \\"Use $CHAT_TOKEN and $SERVICE_KEY\\"}"\n"""


def test_ignored_files_and_secret_settings_reach_no_report_and_no_saved_case(tmp_path):
    settings = hooks(None, PreToolUse="./guard", Stop="./waiting", SessionStart="./lost")
    settings["hooks"]["PreToolUse"][0]["matcher"] = "Bash"
    files = {
        ".claude/settings.json": {**settings, "env": {"SERVICE_KEY": "hush4setting77"}},
        ".gitignore": ".env\n*.local.txt\n",
        ".env": "CHAT_TOKEN=hush4token\nDB_HOST=hush4db.internal\n",
        "names.local.txt": "hush4customer[0-9]+\n",
    }
    write(tmp_path, {**files, "guard": GUARD, "waiting": WAITING, "lost": LOST})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    result = dryrig("audit", "-v", "--write-cases", cwd=tmp_path)
    [saved] = [path.read_text() for path in (tmp_path / "tests").iterdir()]
    assert "hook-context-lost" in result.stdout
    assert "dropdb" in saved
    assert "hush4" not in result.stdout + result.stderr + saved
