"""Hooks that crash, time out or never start, and whether that happens for every user or only in the sandbox."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from dryrig.agents.hooks.launchers import FETCHED_PROGRAMS, newer_runtime
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.tools import is_mcp
from dryrig.audit.hooks.record import HookRecord, describe_state
from dryrig.audit.hooks.static_analysis import programs
from dryrig.audit.hooks.static_analysis.scripts import is_project_file, related_profiles
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.edits import Repair
from dryrig.core.text import shorten
from dryrig.explore.events import FILE_TARGETS
from dryrig.explore.observation import Compared, FileUsed, ProgramUsed, Raised
from dryrig.explore.programs import does_work, is_runtime
from dryrig.explore.run import Run
from dryrig.explore.runner import MAX_SECONDS
from dryrig.explore.scenario import leaves
from dryrig.explore.slots import SAMPLE
from dryrig.rules import hook_output, hooks, notes, startup

# The codes which say that the hook lacks something on this machine.
MISSING_DEPENDENCY = (notes.HOOK_NOT_EXERCISED.code, startup.HOOK_MISSING_HELPER.code)

# These patterns read what shells and interpreters print.
_MISSING_PROGRAM = (
    r"""(?:: |exec: )([\w.+-]+): (?:command )?not found|env: ['‘"]?([\w.+-]+)['’"]?: No such file"""  # noqa: RUF001
    r"|command not found: ([\w.+-]+)|spawn(?:Sync)? ([\w.+-]+) ENOENT"
    r"|_execute_child(?s:.{0,400}?)No such file or directory: '([\w.+-]+)'"
)
_MISSING_PACKAGE = r"""No module named '?(\w+)|Cannot find (?:module|package) ['"](@?\w[\w/-]*)|Can't locate (\w+)"""
_MISSING_VARIABLE = (
    r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9_]+): (?:unbound variable|parameter (?:null or )?not set)"
)
_MISSING_FILE = (
    r"""(?:No such file or directory|ENOENT)[^'\n]*'([^'\n]+)'|([^\s:'"]+)'?: (?:No such file|Directory nonexistent)"""
    r"|[Cc]an(?:not|'t) (?:open|cd to) (?:file )?'?([^\s:']+)"
)
_NOT_RUNNABLE = r"(\S+): (?:not found|Permission denied)"
_PROGRAMMING_ERROR = (
    r"(?:NameError|UnboundLocalError|AttributeError|TypeError|ReferenceError|ImportError|PatternError|error):"
    r"|SyntaxError: Invalid regular|Error: ENXIO|OSError: .Errno 6|Error: Cannot find module '\."
    r"|JSONDecodeError: Expecting value: line 1 column 1|SyntaxError: Unexpected end of JSON"
)
_WHATEVER_THE_VALUES = r"NameError|ReferenceError|SyntaxError: Invalid regular|Cannot find module .\."
# What authors silence on purpose: a missing optional file, field or package.
_EXPECTED_ERROR = r"No such file|Could not open|ENOENT|KeyError|jq: error \(at|No module|Cannot find|not found"
_WRONG_FILE_TYPE = r"(?:Is|Not) a directory|E(?:IS|NOT)DIR"
_FAILED_WRITE = r"""open\(.*["'][wa]b?["']|write_text|(?:append|write)FileSync|cannot create"""
# sh continues after this error, so what fails next is only a consequence.
_BASHISM = "Bad substitution"
# sh reports these as missing programs when it is given a script in another language.
_KEYWORDS = ("source", "shopt", "declare", "function", "let", "mapfile", "import", "from", "const", "def", "use")
_SET_BY_USER = r"KEY|TOKEN|SECRET|URL|WEBHOOK|PASSWORD|HOST|ENDPOINT|OPTION|_ID$|^XDG_|^TMUX|^DISPLAY"


def detect_failures(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding for each run that failed, whether or not the hook reports the failure."""
    for run in record.runs:
        if _has_made_up_values(run) and not re.search(_WHATEVER_THE_VALUES, run.stderr):
            continue
        if run.abandoned:
            too_slow = f"more than the {MAX_SECONDS:g} s that the audit waits"
            yield _missing_dependency(record, run) or _needs(record, run, too_slow)
        elif run.ignored(hook_output.BAD_REWRITE) or _fails_on_derived_file(record, run):
            continue
        elif run.effect.crash:
            yield _missing_dependency(record, run) or _crash(record, run)
        elif run.exit_code and run.is_ordinary and (finding := _missing_dependency(record, run)):
            yield finding
    yield from _hidden_missing_programs(record)
    yield from _hidden_errors(record)


def _has_made_up_values(run: Run) -> bool:
    """A hook may fairly fail on a file, a variable or a program's answer that the explorer made up."""
    scenario = run.scenario
    given = [path for path in scenario.file_names if SAMPLE not in os.path.basename(path)]
    reads_sample = any(SAMPLE in step.path and step.use == "read" for step in run.observation.of(FileUsed))
    has_field = any(SAMPLE in str(value) for _, value in leaves(run.event))
    is_unknown_tool = is_mcp(run.tool or "") and not run.is_ordinary
    # A folder that was made up lacks what the real one holds, such as the programs of a venv.
    folders = (path.partition(f"/{SAMPLE}")[0] for path in scenario.files if f"/{SAMPLE}" in path)
    lacks_content = any(folder in run.stderr + run.stdout for folder in folders)
    made_up = (given, reads_sample, has_field, is_unknown_tool, lacks_content, scenario.env, scenario.fake_programs)
    return any(made_up)


def _fails_on_derived_file(record: HookRecord, run: Run) -> bool:
    """A derived path need not exist, and derived content is not valid code, so a hook may fairly fail on either."""
    if run.is_ordinary or record.events.target(run.event) not in FILE_TARGETS:
        return False
    name = os.path.basename(run.text.rstrip("/"))
    is_named = f"/{name}" in run.stderr and any(name + end in run.stderr for end in "'\":")
    return is_named or bool(re.search(_WRONG_FILE_TYPE, run.stderr))


def _needs(record: HookRecord, run: Run, what: str) -> Diagnostic:
    return record.cite(notes.HOOK_NOT_EXERCISED.report(f"the hook needs {what}", record.declaration, shared=what), run)


def _never_starts(record: HookRecord, run: Run, cause: str, fix: str) -> Diagnostic:
    message = f"the hook never starts, and so {_consequence(record, run)}: {cause}"
    return record.cite(startup.HOOK_NEVER_STARTED.report(message, record.declaration, severity="error", fix=fix), run)


def _missing_helper(record: HookRecord, run: Run, name: str, message: str, fix: str) -> Diagnostic:
    finding = startup.HOOK_MISSING_HELPER.report(message, severity="warning", fix=fix, shared=name)
    return record.cite(finding, run, rf"\b{re.escape(name)}\b")


def _consequence(record: HookRecord, run: Run) -> str:
    if run.effect.stops:
        return "blocks everything" if run.is_ordinary else "blocks by accident"
    return "lets the action through" if record.events.is_guard else "has no effect"


def _capture(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return "".join(match.groups("")) if match else ""


def _missing_dependency(record: HookRecord, run: Run) -> Diagnostic | None:
    """Return the finding for a failure whose cause is outside the hook, with the command that fetches what it lacks."""
    finding = _outside_cause(record, run)
    if run.effect.missing_dependency == "download" and not run.hosts:
        finding = _needs(record, run, "a package that is not in the cache")
    return _with_fetch_command(record, finding) if finding and run.effect.missing_dependency else finding


def _with_fetch_command(record: HookRecord, finding: Diagnostic) -> Diagnostic:
    dependencies = record.runner.dependencies
    data = {**finding.data, "fetch_command": dependencies.command()}
    return finding.replace(message=f"{finding.message}; {dependencies.advice()}", data=data)


def _outside_cause(record: HookRecord, run: Run) -> Diagnostic | None:
    hook, root = record.hook, record.runner.root
    output = f"{run.stderr}\n{run.stdout}"[-8_000:]
    # The CLI fills in an option only where no shell reads the command line.
    option = record.events.dialect.launch.option_reference
    if hook.args is not None and option and option in record.source.command_line.text:
        return _needs(record, run, "a plugin option that the user sets")
    if run.hosts:
        return _needs(record, run, f"the network ({', '.join(run.hosts[:3])})")
    if runtime := newer_runtime(run.stderr):
        return _needs(record, run, runtime)
    if "Read-only file system" in output:
        return _needs(record, run, "to write outside the project and the home")
    if "/dev/tty" in run.stderr:
        return _needs(record, run, "a terminal")
    if "/" in run.missing_program:
        return None  # No user can install a program to make a wrong path right.
    program, package = run.missing_program or _capture(_MISSING_PROGRAM, output), _capture(_MISSING_PACKAGE, output)
    if intended := programs.intended_interpreter(program):
        return _never_starts(record, run, f"there is no interpreter {program}", f"write {intended}")
    if program in _KEYWORDS or (program and (root / program).exists()):
        return None
    if package and any(os.path.basename(file.file).partition(".")[0] == package for file in record.source.files):
        return None
    if name := program or package:
        what = f"the program {name}" if program else f"the package {name}"
        if program in programs.COMMON_PROGRAMS or is_runtime(program) or programs.is_declared(name, root):
            return _needs(record, run, f"{what}, which is not installed here")
        result = _consequence(record, run)
        message = f"the hook needs {what}, which is not installed or shipped, and {result} without it"
        fix = f"ship {name} with the hook, or do without it, or tell users to install it"
        return _missing_helper(record, run, name, message, fix)
    if re.search(_SET_BY_USER, variable := _capture(_MISSING_VARIABLE, output)):
        return _needs(record, run, f"the variable {variable}")
    path = _capture(_MISSING_FILE, output)
    return _missing_file(record, run, path) if path and _BASHISM not in run.stderr else None


def _missing_file(record: HookRecord, run: Run, path: str) -> Diagnostic | None:
    """Return the finding for a missing file, or None if no user has that file either."""
    if not run.plugin_root:
        is_script = re.search(r"\.(?:sh|py|[cm]?[jt]s)$", path)
        return None if is_script else _needs(record, run, f"the file {shorten(path, 80)}")
    if path.startswith(run.plugin_root) or _writes_to_missing_folder(record, run, path):
        return None
    if own := _own_file(record, run, path):
        message = f"the hook looks for its own file {own} in the user's project, and {_consequence(record, run)}"
        fix = "build the path from the plugin's root, or from the script's own location"
        return record.cite(hooks.HOOK_CRASHED.report(message, fix=fix), run, re.escape(own))
    is_hard_coded = re.match(r"/(?:Users|home)/(?!sandbox)|/hooks/|\$", path)
    if is_hard_coded or os.path.basename(path) in record.source.command_line.text or run.exit_code in (126, 127):
        return None
    return _needs(record, run, f"the file {shorten(path, 80)}")


def _writes_to_missing_folder(record: HookRecord, run: Run, path: str) -> bool:
    """A new user lacks the hook's own folder just as the sandbox does, unless another component creates it."""
    plugin, folder = record.runner.plugin, os.path.basename(os.path.dirname(path))
    is_alone = len(plugin.hooks) == 1 and not plugin.commands and not plugin.skills
    if not (is_alone and folder and re.search(_FAILED_WRITE, run.stderr)):
        return False
    dialects = [profile.load_hooks() for profile in related_profiles(plugin.cli) if profile.hooks]
    return all(folder != dialect.config_folder.name for dialect in dialects)


def _own_file(record: HookRecord, run: Run, path: str) -> str:
    """Return `path` relative to the plugin, if the hook looked in the project for a file that the plugin ships."""
    relative = os.path.normpath(path.removeprefix(f"{run.payload['cwd']}/"))
    if not run.plugin_root or relative.startswith("/") or is_project_file(relative, record.runner.plugin.cli):
        return ""
    folders = {str(record.runner.root), *(os.path.dirname(file.file) for file in record.source.files)}
    return relative if any(os.path.isfile(os.path.join(folder, relative)) for folder in folders) else ""


def _crash(record: HookRecord, run: Run) -> Diagnostic:
    crash, consequence = run.effect.crash, _consequence(record, run)
    if run.timed_out:
        message = f"the hook {consequence}: {crash}, so the CLI discards its output"
        return record.cite(hooks.HOOK_TIMED_OUT.report(message), run)
    path = _capture(_MISSING_FILE, run.stderr) or _capture(_NOT_RUNNABLE, run.stderr)
    names_command = path and os.path.basename(path) in record.hook.command
    fails_at_start = not run.started or run.stderr.startswith("/bin/sh: 1:") or names_command
    if run.is_ordinary and run.exit_code and fails_at_start and _BASHISM not in run.stderr:
        return _never_starts(record, run, crash, "correct the command, its path or its mode")
    works_anyway = run.exit_code == 0 and any(other.acted or other.effect.model_text for other in record.runs)
    severity: Severity = "error" if run.is_ordinary and not works_anyway else "warning"
    if run.kind == "combined" and not any(re.match(_PROGRAMMING_ERROR, line) for line in run.stderr.splitlines()):
        severity = "note"  # Nobody sends all of a hook's patterns at once.
    message = f"the hook fails on {'an ordinary' if run.is_ordinary else 'some'} input"
    if state := describe_state(run.scenario):
        message = f"the hook fails once it finds {state}"
    if not works_anyway:
        message += f", and {consequence}"
    shell_scripts = (script for script in record.runner.named_scripts if script.language.name == "shell")
    with_crlf = (record.runner.root / script.path for script in shell_scripts if script.path and "\r\n" in script.text)
    edits = [Repair(str(path), "line-endings") for path in with_crlf]
    finding = hooks.HOOK_CRASHED.report(f"{message}: {crash}", severity=severity, name=crash, edits=edits)
    # Command lines that fail with the same words, as on bash's syntax under sh, have one cause.
    is_inline = not any(line.file for line in run.observation.lines) and run.stderr.startswith("/bin/sh:")
    return record.cite(finding.replace(data={**finding.data, "shared": crash}) if is_inline else finding, run)


def _hidden_missing_programs(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the missing programs that the hook calls or looks for without reporting the failure."""
    runs = [run for run in record.runs if not run.scenario.fake_programs]
    if any(run.effect.crash for run in runs if not _has_made_up_values(run)):
        return
    missing: dict[str, tuple[Run, ProgramUsed]] = {}
    for run in runs:
        calls = run.observation.of(ProgramUsed)
        # A launcher looks for several interpreters, and needs only one.
        has_runtime = any(step.found and is_runtime(os.path.basename(step.argv[0])) for step in calls)
        for step in calls:
            is_alternative = has_runtime and is_runtime(step.argv[0])
            if not (step.found or "/" in step.argv[0] or is_alternative or _has_made_up_values(run)):
                missing.setdefault(step.argv[0], (run, step))
    fails_open = record.events.is_guard and record.source.can_block and not any(run.blocked for run in runs)
    for name, (run, step) in missing.items():
        is_known = name in programs.COMMON_PROGRAMS or programs.is_declared(name, record.runner.root)
        is_reported = any(name in other.stderr + other.stdout for other in runs)
        disables_guard = fails_open and (not is_known or name == "jq")
        if not is_reported and (disables_guard or not (is_known or step.is_lookup)):
            result = "the guard lets everything through" if fails_open else "it continues without the result"
            message = f"the hook calls {name}, which is not installed, and hides the failure, so {result}"
            fix = f"ship or replace {name}, and fail loudly when it is missing"
            yield _missing_helper(record, run, name, message, fix)
        elif not any(other.has_effect for other in runs) or all(other.effect.stops for other in runs):
            finding = _needs(record, run, f"the program {name}, which is not installed here")
            yield _with_fetch_command(record, finding) if name in FETCHED_PROGRAMS else finding


def _hidden_errors(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the errors that a hook silences while it fails at its purpose, and that no program causes on purpose."""
    runs = [run for run in record.runs if not _has_made_up_values(run)]
    # An option or a key may be all that keeps the hook from its import.
    for run in (run for run in record.runs if run not in runs and record.is_idle):
        for error in run.observation.of(Raised):
            if package := _capture(_MISSING_PACKAGE, error.message):
                yield _with_fetch_command(
                    record, _needs(record, run, f"the package {package}, which is not installed here")
                )
    if (not record.is_idle and not record.purposes.unreached) or any(run.effect.crash for run in runs):
        return
    for run in runs:
        lead = f"the hook hides an error, and so {_consequence(record, run)}"
        if run.is_ordinary and (failed := _failed_helper(record, run)):
            message, fix = f"{lead}: {failed[0]}", "correct the error, and do not send stderr to /dev/null"
            yield record.cite(hooks.HOOK_HIDDEN_ERROR.report(message, record.place(failed[1].at), fix=fix), run)
        for error in run.observation.of(Raised):
            # What bun adds in brackets is the instrumented code.
            text = f"{error.name}: {error.message.partition(' (In ')[0]}"
            package = _capture(_MISSING_PACKAGE, text)
            if package and (programs.is_declared(package, record.runner.root) or not record.source.can_block):
                finding = _needs(record, run, f"the package {package}, which is not installed here")
                yield _with_fetch_command(record, finding)
            elif (package and record.is_idle) or (re.match(_PROGRAMMING_ERROR, text) and _ends_work(run, error)):
                finding = hooks.HOOK_HIDDEN_ERROR.report(f"{lead}: {shorten(text)}", record.place(error.at))
                yield record.cite(finding, run)


def _ends_work(run: Run, error: Raised) -> bool:
    """Return whether a hook did no more than wind up after an exception. In a loop, one may only skip an item."""
    steps = run.observation.steps
    later = steps[max(index for index, step in enumerate(steps) if step == error) :]
    return not run.scenario.transcript and not any(isinstance(step, Compared) and step.pattern for step in later)


def _failed_helper(record: HookRecord, run: Run) -> tuple[str, ProgramUsed] | None:
    """Return why the hook would count as crashed if it did not discard the stderr of a program that it calls."""
    for step in run.observation.of(ProgramUsed):
        if step.stderr and not re.search(_EXPECTED_ERROR, step.stderr) and not does_work(step.argv, run.root):
            dialect, hook = record.events.dialect, record.hook
            if crash := interpret(dialect, hook, run.payload, exit_code=0, stdout=run.stdout, stderr=step.stderr).crash:
                return crash, step
    return None
