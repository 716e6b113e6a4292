"""The state that a hook asks for and does not find: files, variables, programs, history and a transcript."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from dryrig.explore.examples import glob_example
from dryrig.explore.observation import FileUsed, ProgramUsed, VariableRead
from dryrig.explore.programs import does_work, is_runtime, program_name
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import REMOVED, Address, Scenario, merged
from dryrig.explore.slots import SAMPLE, Slot
from dryrig.explore.templates import examples_of_file, with_front_matter

CHANGED_FILE = "src/change.py"
_CODE = re.compile(r"\.(?:sh|bash|py[cw]?|[cm]?[jt]s|rb|pl|ps1|node|so)$")
_EXECUTABLE = "#!/bin/sh\nexit 0\n"
# The interpreter or the system reads these, or they only add logging, which is not what a hook is for.
_NOT_SUPPLIED = re.compile(
    r"DEBUG|VERBOSE|TRACE|^(?:LD|DYLD|PYTHON|NODE|BASH|GIT|LC|XDG|NPM|UV|BUN|DRYRIG)|PROXY|_HOME$|^[^A-Z]|COLOR"
    r"|_(?:BIN|CMD|COMMAND|EXE)$|^(?:IFS|ENV|PATH|TMP|TEMP|OS|OSTYPE|MSYSTEM|USERPROFILE|COMSPEC|PATHEXT|(?:LOCAL)?APPDATA|WINDIR|WSL\w+)$"
)
# A hook that serves several agents tells by these which one runs it.
OF_OTHER_AGENT = re.compile(r"(?:COPILOT|CURSOR|OPENCODE|WINDSURF)(?:_|$)|GEMINI_(?:CLI|PROJECT_DIR|SESSION_ID)")
_CHANGES = {
    "staged": {CHANGED_FILE: "print('The first draft')\n"},
    "dirty": {CHANGED_FILE: "print('The second draft')\n"},
}
_CONVERSATION: tuple[dict[str, Any], ...] = (
    {"user": "Please tidy up the parser."},
    {"tool": "Edit", "input": {"file_path": "src/parser.py", "old_string": "a = 1", "new_string": "a = 2"}},
    {"tool": "Bash", "input": {"command": "wc src/parser.py"}, "result": "Twelve lines in all"},
    {"assistant": "I have changed the parser.", "usage": {"input_tokens": 1_200, "output_tokens": 80}},
)
_LONG_CONVERSATION = (
    *_CONVERSATION * 15,
    {"assistant": "That was the last part.", "usage": {"cache_read_input_tokens": 190_000, "output_tokens": 900}},
)


class Request(NamedTuple):
    """Something that the hook did not find: the slot that would hold it, and scenarios that supply it."""

    slot: Slot | None
    scenarios: list[Scenario]


def marker(name: object) -> str:
    """Return a made-up value that can be told from every other."""
    return f"{SAMPLE}-{re.sub('[^a-z0-9]+', '', str(name).lower())[-24:]}"


def _absent(scenario: Scenario, address: Address, values: list[Any], kind: Any = "line") -> Request:
    slot = Slot(address, "", kind, partial(scenario.put, address), is_absent=True)
    return Request(slot, [scenario.put(address, value) for value in values])


def for_variable(step: VariableRead, scenario: Scenario) -> Request | None:
    if _NOT_SUPPLIED.search(step.name) or OF_OTHER_AGENT.match(step.name) or step.name in scenario.env:
        return None
    is_url = re.search("URL|WEBHOOK|ENDPOINT", step.name)
    value = f"https://{marker(step.name)}.test/" if is_url else marker(step.name)
    return _absent(scenario, ("env", step.name), [value, "1"], "name")


def file_address(path: str, run: Run) -> Address | None:
    """Return where a scenario holds the file at a path that a hook sees, or None if it cannot."""
    path = posixpath.normpath(path)
    for field, folder in run.folders.items():
        if path.startswith(f"{folder}/") and ".git" not in path.split("/"):
            return field, path.removeprefix(f"{folder}/")
    return None


def for_file(step: FileUsed, run: Run, runner: Runner) -> Request | None:
    scenario = run.scenario
    if step.path in (run.payload.get("transcript_path"), run.payload.get("agent_transcript_path")):
        talks = [] if scenario.transcript else [_CONVERSATION, _LONG_CONVERSATION]
        return Request(None, [scenario.replace(transcript=talk) for talk in talks])
    name = step.path.removeprefix(f"{run.project}/")
    if step.use == "read" and name.endswith(".json") and name in runner.files_of(scenario).keys() - scenario.files:
        # The file that the event is about holds a sentence until the hook is seen to read it.
        return Request(None, [scenario.put(("files", name), content) for content in _contents(name)])
    if re.search(r"\.tmp\b", step.path):
        return None
    if step.use == "write" or (step.found and step.use != "list") or not (address := file_address(step.path, run)):
        return None
    field, path = str(address[0]), str(address[1])
    if re.search(r"[*?]", path):
        names = [glob_example(re.sub(r"(?<![^/.])\*+(?![^/.])", SAMPLE, path))]
        if path.endswith("/*"):
            names.insert(0 if step.path.endswith("/") or step.kind == "folder" else 1, f"{names[0]}/{SAMPLE}.md")
    elif step.kind == "folder" or step.use == "list":
        names = [f"{path}/{SAMPLE}.md", f"{path}/{SAMPLE}.json", f"{path}/{SAMPLE}/{SAMPLE}.md"]
    elif _CODE.search(path) and not _is_beside_target(path, run):
        return None  # Made-up code would stand in for the very thing that is to be tested.
    else:
        names = [
            path,
            *([f"{path}/{SAMPLE}.md"] if step.kind == "any" and not re.search(r".\.|(?:^|/)\.env|rc$", path) else []),
        ]
    if any(name == old or old.startswith(f"{name}/") for name in names[:1] for old in scenario.get(field)):
        return None
    # What was made up as a file turns out to be a folder.
    for old in [old for old in scenario.get(field) if names[0].startswith(f"{old}/")]:
        scenario = scenario.put((field, old), REMOVED)
    contents = _contents(names[0])
    if step.kind != "folder" and names[0].endswith((".md", ".yaml", ".yml")):
        scripts = (script for script in runner.scripts if script.path == step.at.file)
        contents[:0] = with_front_matter(scripts, contents[0])
    if step.kind != "folder":
        contents[:0] = map(_as_data, examples_of_file(names[0], runner.sources))
    first = _absent(scenario, (field, names[0]), contents, "lines")
    others = [scenario.put((field, name), _contents(name)[0]) for name in names[1:]]
    is_text = isinstance(contents[0], str) and step.use == "read"
    return Request(first.slot if is_text else None, [*first.scenarios[:1], *others, *first.scenarios[1:]])


def _is_beside_target(path: str, run: Run) -> bool:
    """Return whether a path is built from the file that the event is about, as that of its test is."""
    stem = posixpath.splitext(posixpath.basename(run.text))[0]
    return bool(run.tool and stem and stem in posixpath.basename(path)) or "config" in posixpath.basename(path)


def _contents(path: str) -> list[Any]:
    name = posixpath.basename(path)
    if posixpath.basename(posixpath.dirname(path)) in ("bin", ".bin"):
        return [_EXECUTABLE]
    if name.endswith(".json"):
        return [{"id": marker(name)}, [{"id": marker(name)}]]
    if name.endswith((".db", ".sqlite", ".sqlite3")):
        return [""]  # SQLite opens an empty file, and no other text.
    if name.endswith(".jsonl"):
        return [json.dumps({"id": marker(name)}) + "\n"]
    return [f"{marker(name)}\n", *([] if name.endswith(".md") else ["3\n", {"id": marker(name)}])]


def without_file(step: FileUsed, run: Run) -> Request | None:
    """Return the scenario that lacks a document of the project, for a hook that checks that it is there."""
    field, path = file_address(step.path, run) or ("", "")
    if run.plugin_root or field != "files" or not str(path).endswith(".md") or path in run.scenario.files:
        return None
    return Request(None, [run.scenario.put(("git", "dirty", path), None)])


def for_key(address: Address, scenario: Scenario) -> Request:
    """Return the request for a key that made-up JSON lacks."""
    return _absent(scenario, address, key_values(str(address[-1])))


def key_values(key: str) -> list[Any]:
    """Return a value of each JSON type for a key, the likeliest first."""
    # A hook that discards stale state takes a time in the future as recent, and it is the same in every run.
    is_time = re.search(r"(?i)time|date|(?:_a|[a-z](?-i:A))t$|^ts$", key)
    text = "2099-01-01T00:00:00Z" if is_time else marker(key)
    return [text, 3, [marker(key)], {"id": marker(key)}]


def for_program(step: ProgramUsed, run: Run) -> Request | None:
    scenario, name = run.scenario, os.path.basename(step.argv[0])
    if name == "git" and not step.is_lookup:
        return Request(None, list(_for_git(step, run)))
    if (module := program_name(step.argv)) != name and re.fullmatch(r"\w+", module) and step.exit_code:
        # Python looks for the module in the current folder first.
        is_missing = "No module named" in (step.stderr or run.stderr) or (step.stderr is None and not run.stdout)
        stand_ins = (f"print('{marker(module)}')\nraise SystemExit({status})\n" for status in (0, 1))
        return Request(None, [scenario.put(("files", f"{module}.py"), text) for text in stand_ins if is_missing])
    is_faked = name in scenario.fake_programs
    cannot_be_faked = "/" in step.argv[0] or is_runtime(name) or not does_work(step.argv, run.root)
    if not is_faked and (cannot_be_faked or (step.found if step.is_lookup else run.hands_over_to(step))):
        return None
    text, document = f"{marker(name)}\n", {"id": marker(name)}
    answers: list[dict[str, Any]] = [{"stdout": text}, {"stdout": text, "exit_code": 1}, {"stdout": ""}]
    if any("json" in word for word in step.argv[1:]):
        answers[:0] = [{"stdout": document}, {"stdout": [document]}]
    if step.found and not step.exit_code and not is_faked:
        answers = [answer for answer in answers if "exit_code" in answer]
    others = (answer for answer in answers if answer != scenario.fake_programs.get(name))
    return Request(None, [scenario.put(("fake_programs", name), answer) for answer in others])


def _for_git(step: ProgramUsed, run: Run) -> Iterator[Scenario]:
    scenario = run.scenario
    words, git = set(step.argv[1:]), scenario.git
    wants_remote = "remote" in words or any(re.search(r"@\{u|origin|^remote\.", word) for word in words)
    if wants_remote and "remote" not in git:
        remote = {"url": "https://git.example.test/team/app.git", "ahead": 1}
        yield scenario.replace(git={**git, "remote": remote, "base": "main"})
    if words & {"status", "diff", "diff-index", "ls-files", "stash"} and not (step.stdout or "").strip():
        if "--others" in words and "untracked" not in git:
            yield scenario.replace(git={**git, "untracked": {"src/new.py": "print('A new file')\n"}})
        if {run.text, f"{run.project}/{run.text}"} & words and run.tool:
            yield scenario.put(("git", "dirty", run.text), "A line that is not committed\n")
        if "staged" not in git:
            yield scenario.replace(git=merged(git, _CHANGES))
    spans_commits = any(re.search(r"\.\.|HEAD[~^]|^main$", word) for word in words)
    if (spans_commits or words & {"log", "show", "diff-tree", "merge-base"}) and "commits" not in git:
        commit = {"message": "Add the greeting", "files": {"src/greeting.py": "print('Good day')\n"}}
        yield scenario.replace(git={**git, "base": "main", "commits": [commit]})


def with_written_files(run: Run) -> Scenario | None:
    """Return the scenario in which the hook finds what this run wrote, if it had looked for any of that."""
    asked = {file_address(step.path, run) for step in run.observation.of(FileUsed) if step.use != "write"}
    scenario = run.scenario
    for path, text in run.written.items():
        address = ("home", path[2:]) if path.startswith("~/") else ("files", path)
        if address in asked and address[1] not in scenario.get(address[0]):
            scenario = scenario.put(address, _as_data(text))
    return None if scenario is run.scenario else scenario


def _as_data(text: str) -> Any:
    """Return the JSON document in a text, whose values can then be changed one by one, or else the text."""
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
