"""Finding the script that a command line starts."""

import pytest

from dryrig.agents.command_lines import started_script


@pytest.mark.parametrize(
    "command",
    [
        "hook.sh --strict other.sh",
        "bash -o pipefail hook.sh",
        "bash -euo pipefail 'hook.sh'>log",
        "bash +O extglob --rcfile ./rc.sh -- hook.sh",
        "python3 -X utf8 -W ignore hook.sh",
        "python3.12 -uBXimporttime hook.sh",
        "uv run --with requests --python 3.12 hook.sh",
        "uv -q run --with-requirements ./needs.txt --no-project python -I hook.sh",
        "uv run --an-option-of-tomorrow value hook.sh",
        "node -r ./setup.js --import tsx --no-warnings hook.sh",
        "npx -y tsx hook.sh",
        "deno run --allow-read --config ./deno.json hook.sh",
        "ruby -I lib -rjson hook.sh",
        "perl -Mstrict -w hook.sh",
        "php -d display_errors=0 hook.sh",
        "pwsh -NoProfile -ExecutionPolicy Bypass -File hook.sh",
        "poetry run python hook.sh",
        "A=1 exec /usr/bin/env -u B C=2 timeout -s KILL 5s nice -n 5 sh hook.sh",
        "set -e; jq .tool_input | python3 hook.sh",
    ],
)
def test_options_and_wrappers_are_not_the_script(command):
    assert started_script(command) == "hook.sh"


@pytest.mark.parametrize(
    "command",
    ["bash -ec 'cat a.sh'", "python3 -X utf8 -m tool a.py", "node -e 1 a.js", "perl -ne 1 a.pl", "bash -o", "", "'"],
)
def test_inline_code_has_no_script(command):
    assert started_script(command) is None
