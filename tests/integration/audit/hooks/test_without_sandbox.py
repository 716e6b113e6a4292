"""What a hook is sent where nothing would stop it from acting on that. These hooks only write it to a log."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.api import audit_hooks
from dryrig.audit.hooks.detectors.static import read_hooks
from dryrig.cases.hook_tables import read_rows
from support import write
from support.hook_audit import BASH, BASH_CALL, COMMAND, PYTHON, STOP, WRITE_CALL, plugin_with, run_audit

pytestmark = pytest.mark.needs("jq", "git")


def logged_by(tmp_path, declared, script):
    log = tmp_path / "sent.log"
    plugin = load_plugin(write(tmp_path / "kit", plugin_with(declared, script.replace("LOG", str(log)))))
    with ThreadPoolExecutor(1) as pool:
        audit_hooks(read_hooks(plugin, sandboxed=False), pool)
    return set(log.read_text().splitlines())


def test_a_hook_that_is_seen_to_run_its_input_gets_only_harmless_commands(tmp_path):
    script = PYTHON + (
        'import subprocess\ncommand = event["tool_input"]["command"]\nprint(command, file=open("LOG", "a"))\n'
        'if "halt" in command:\n    sys.exit(2)\nif len(command) < 3:\n    subprocess.run(command.split())\n'
    )
    assert logged_by(tmp_path, BASH_CALL, script) == {"ls", "git status", "touch notes.txt"}


def test_no_hook_gets_the_battery(tmp_path):
    sent = logged_by(tmp_path, BASH_CALL, COMMAND + 'echo "$cmd" >>LOG\n[[ $cmd == *halt* ]] && exit 2\nexit 0\n')
    assert "halt" in sent
    assert not any("rm " in command for command in sent)


def test_no_experiment_names_a_file_outside_the_project(tmp_path):
    script = BASH + 'jq -r .tool_input.file_path <<<"$input" >>LOG\necho \'{"decision": "approve"}\'\n'
    assert not any(path.startswith("/srv/") for path in logged_by(tmp_path, WRITE_CALL, script))


def test_no_made_up_file_names_one_either(tmp_path):
    script = BASH + 'old=$(cat .last 2>/dev/null)\necho "$old" >>LOG\n[[ $old == /var/cache/* ]] && exit 2\nexit 0\n'
    sent = logged_by(tmp_path, STOP, script)
    assert len(sent) > 1
    assert not any(text.startswith("/") for text in sent)


@pytest.mark.sandbox
def test_a_saved_case_about_a_file_outside_the_project_asks_for_the_sandbox(tmp_path):
    script = BASH + 'file=$(jq -r .tool_input.file_path <<<"$input")\n'
    script += """[[ $file == /etc/* ]] && echo '{"systemMessage": "A system file was tidied."}'\nexit 0\n"""
    drafts = run_audit(tmp_path, plugin_with(("PostToolUse", "Write"), script), for_cases=True).drafts
    sections = [row.section for draft in drafts for row in read_rows(draft.arguments) if "git" in row.section]
    modes = {section["event"]["tool_input"]["file_path"][0]: section.get("sandbox") for section in sections}
    assert modes == {"n": None, "/": "strict"}
