"""Hooks that did not run as written: whether that is so for every user, or only here."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from dryrig.agents.plugin import Severity
from dryrig.agents.registry import CLIS
from dryrig.audit.hooks import needs
from dryrig.audit.hooks.bench import PATIENCE, Trial
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.verdict import NOT_EXERCISED, Verdict
from dryrig.core.text import shorten

# These read what shells and interpreters print, not what dryrig says about it.
_PROGRAM = re.compile(
    r"""(?:: |exec: )([\w.+-]+): (?:command )?not found|env: ['‘"]?([\w.+-]+)['’"]?: No such file"""  # noqa: RUF001
    r"|command not found: ([\w.+-]+)|spawn(?:Sync)? ([\w.+-]+) ENOENT|cannot start ([\w.+-]+): No such"
    r"|_execute_child(?s:.{0,400}?)No such file or directory: '([\w.+-]+)'|and (pwsh) is not on PATH"
)
_PACKAGE = re.compile(
    r"""No module named '?(\w+)|Cannot find (?:module|package) ['"](@?\w[\w/-]*)|Can't locate (\w+)"""
)
_SECRET = re.compile(
    r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9_]+): (?:unbound variable|parameter (?:null or )?not set)"
)
_SOUNDS_SECRET = re.compile(r"KEY|TOKEN|SECRET|URL|WEBHOOK|PASSWORD|HOST|ENDPOINT|OPTION|_ID$|^XDG_|^TMUX|^DISPLAY")
_FILE = re.compile(
    r"""(?:No such file or directory|ENOENT)[^'\n]*'([^'\n]+)'|([^\s:'"]+)'?: (?:No such file|Directory nonexistent)"""
    r"|[Cc]an(?:not|'t) (?:open|cd to) (?:file )?'?([^\s:']+)"
)
_MISTAKE = re.compile(
    r"(?:NameError|UnboundLocalError|AttributeError|TypeError|ReferenceError|ImportError|PatternError|error):"
    r"|SyntaxError: Invalid regular|Error: ENXIO|OSError: .Errno 6|Error: Cannot find module '\."
    r"|JSONDecodeError: Expecting value: line 1 column 1|SyntaxError: Unexpected end of JSON"
)
# sh reports these as missing when it is given a script in another language.
_NO_PROGRAMS = ("source", "shopt", "declare", "function", "let", "mapfile", "import", "from", "const", "def", "use")
# What authors silence on purpose: an optional file, field or package that is not there.
_FORESEEN = re.compile(r"No such file|Could not open|ENOENT|KeyError|jq: error \(at|No module|Cannot find|not found")
_CATCHES_EXITS = r"\bexcept\s*:|\b(?:BaseException|SystemExit)\b"
_WRONG_KIND_OF_FILE = re.compile(r"(?:Is|Not) a directory|E(?:IS|NOT)DIR")
_FAILED_WRITE = re.compile(r"""open\(.*["'][wa]b?["']|write_text|(?:append|write)FileSync|cannot create""")
# sh carries on after it, so that what fails next is only a consequence.
_BASHISM = "Bad substitution"
_OPTION = "${user_config."


def about_failures(record: Record) -> Iterator[Verdict]:
    for trial in record.trials:
        if trial.abandoned:
            yield _need(record, trial) or _lacking(trial, f"more than the {PATIENCE:g} s that the audit waits")
        elif "bad-rewrite" in trial.effect.lost_codes or _is_about_our_file(record, trial):
            continue
        elif trial.effect.crash:
            yield _failure(record, trial)
        elif trial.firing.exit_code and trial.origin == "ordinary" and (need := _need(record, trial)):
            yield need
    yield from _hidden_programs(record)
    yield from _hidden_errors(record)
    yield from _under_a_space(record)


def _is_about_our_file(record: Record, trial: Trial) -> bool:
    """A mined path need not exist, and mined content is valid in no language, so a hook may fairly fail on either."""
    is_file = trial.origin != "ordinary" and record.probing.target(trial.event) in ("read", "write")
    name = os.path.basename(record.probing.text_of(trial.event).rstrip("/"))
    is_named = any(f"{name}{end}" in trial.stderr for end in "'\":") and f"/{name}" in trial.stderr
    return is_file and (is_named or bool(_WRONG_KIND_OF_FILE.search(trial.stderr)))


def _lacking(trial: Trial, what: str) -> Verdict:
    return Verdict(NOT_EXERCISED, "note", f"it needs {what}", "test it with run_hook where that is at hand", trial)


def _first(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return "".join(found.groups("")) if found else ""


def _need(record: Record, trial: Trial) -> Verdict | None:
    """The verdict on a failure that comes from something outside the hook."""
    hook, said = record.bench.hook, f"{trial.stderr}\n{trial.stdout}"[-8_000:]
    root = record.bench.root
    # The CLI fills an option in only where no shell reads the command line.
    if hook.args is not None and _OPTION in " ".join([hook.command, *hook.args]):
        return _lacking(trial, "a plugin option that the user sets")
    if trial.hosts:
        return _lacking(trial, f"the network ({', '.join(trial.hosts[:3])})")
    if "/dev/tty" in trial.stderr:
        return _lacking(trial, "a terminal")
    program, package = _first(_PROGRAM, said), _first(_PACKAGE, said)
    if meant := needs.meant_interpreter(program):
        message = f"it never starts, and so {_outcome(record, trial)}: there is no interpreter {program}"
        return Verdict("hook-never-started", "error", message, f"write {meant}", trial)
    if program in _NO_PROGRAMS or (program and (root / program).exists()):
        return None
    if package and any(os.path.basename(script.file).partition(".")[0] == package for script in record.source.scripts):
        return None
    if name := program or package:
        what = f"the {'program' if program else 'package'} {name}"
        if (program and name in needs.COMMON_PROGRAMS) or needs.is_declared(name, root):
            return _lacking(trial, f"{what}, which is not installed here")
        message = f"it needs {what}, which is not installed or shipped, and {_outcome(record, trial)} without it"
        fix = f"ship {name} with the hook, or do without it, or tell users to install it"
        return Verdict("hook-missing-helper", "warning", message, fix, trial, spots=(rf"\b{re.escape(name)}\b",))
    if (variable := _first(_SECRET, said)) and _SOUNDS_SECRET.search(variable):
        return _lacking(trial, f"the variable {variable}")
    path = _first(_FILE, said)
    if _BASHISM in trial.stderr or _writes_into_no_folder(record, trial, path):
        return None
    if path and trial.plugin_root and not path.startswith(trial.plugin_root):
        if relative := _own_file(record, trial, path):
            message = f"it looks for its own file {relative} in the user's project, and {_outcome(record, trial)}"
            fix = "build the path from the plugin's root, or from the script's own place"
            return Verdict("hook-crashed", "error", message, fix, trial, spots=(re.escape(relative),))
        line = " ".join([hook.command, *(hook.args or ())])
        is_named = os.path.basename(path) in line or re.match(r"/(?:Users|home)/(?!sandbox)|/hooks/|\$", path)
        if not is_named and trial.firing.exit_code not in (126, 127):
            return _lacking(trial, f"the file {shorten(path, 80)}")
    elif path and not trial.plugin_root and not re.search(r"\.(?:sh|py|[cm]?[jt]s)$", path):
        return _lacking(trial, f"the file {shorten(path, 80)}")
    return None


def _writes_into_no_folder(record: Record, trial: Trial, path: str) -> bool:
    """A new user lacks a folder of the hook's own just as the sandbox does, unless another part makes it."""
    plugin, folder = record.bench.plugin, os.path.basename(os.path.dirname(path))
    is_alone = len(plugin.hooks) == 1 and not plugin.commands and not plugin.skills and bool(trial.plugin_root)
    is_own_folder = folder not in ("", *(f".{cli}" for cli in CLIS))
    return is_alone and is_own_folder and bool(_FAILED_WRITE.search(trial.stderr))


def _outcome(record: Record, trial: Trial) -> str:
    if trial.effect.stops:
        return "blocks everything" if trial.origin == "ordinary" else "blocks by accident"
    return "lets the action through" if record.role.guards else "has no effect"


def _failure(record: Record, trial: Trial) -> Verdict:
    if need := _need(record, trial):
        return need
    effect, status = trial.effect, trial.firing.exit_code
    if trial.firing.timed_out:
        message = f"{effect.crash}, so the CLI discards its output and it {_outcome(record, trial)}"
        fix = "make it faster, or raise its timeout, which counts in seconds"
        return Verdict("hook-timed-out", "warning", message, fix, trial)
    is_everyday = trial.origin == "ordinary"
    works_anyway = status == 0 and any(other.acted or other.effect.model_text for other in record.trials)
    severity: Severity = "error" if is_everyday and not works_anyway else "warning"
    if trial.origin == "combined" and not any(_MISTAKE.match(line) for line in trial.stderr.splitlines()):
        severity = "note"  # Nobody sends all of a hook's patterns at once.
    program = record.bench.hook.command
    path = _first(_FILE, trial.stderr) or "".join(
        re.findall(r"(\S+): (?:not found|Permission denied)", trial.stderr)[:1]
    )
    is_start = trial.stderr.startswith(("Failed to run", "/bin/sh: 1:")) or (path and os.path.basename(path) in program)
    if is_everyday and status and is_start and _BASHISM not in trial.stderr:
        message = f"it never starts, and so {_outcome(record, trial)}: {effect.crash}"
        return Verdict("hook-never-started", "error", message, "correct the command, its path or its mode", trial)
    outcome = "" if works_anyway else f", and {_outcome(record, trial)}"
    message = f"it fails on {'an ordinary' if is_everyday else 'some'} input{outcome}: {effect.crash}"
    return Verdict("hook-crashed", severity, message, "correct the error; run_hook repeats it with this event", trial)


def _hidden_programs(record: Record) -> Iterator[Verdict]:
    """A program that the hook calls, which is missing, and whose failure nothing reports."""
    absent = dict.fromkeys(name for trial in record.traced for name in trial.called)
    if record.is_idle and not absent and any(trial.acted for trial in record.traced):
        yield _lacking(record.trials[0], "a program that it looks for, which is not installed here")
    if not absent or any(trial.effect.crash for trial in record.trials):
        return
    is_open_guard = record.role.guards and record.can_refuse and not any(one.refused for one in record.trials)
    first, root = record.trials[0], record.bench.root
    for name in absent:
        is_known = name in needs.COMMON_PROGRAMS or needs.is_declared(name, root)
        is_told = any(name in trial.stderr + trial.stdout for trial in record.trials)
        is_optional = is_known or needs.is_looked_for(name, record.source)
        if not is_told and ((is_open_guard and (not is_known or name == "jq")) or not is_optional):
            outcome = "the guard lets everything through" if is_open_guard else "it carries on without the result"
            message = f"it calls {name}, which is not installed, and hides the failure, so {outcome}"
            fix = f"ship or replace {name}, and fail loudly when it is missing"
            yield Verdict("hook-missing-helper", "warning", message, fix, first, spots=(rf"\b{re.escape(name)}\b",))
        elif not record.tells_events_apart:
            yield _lacking(first, f"the program {name}, which is not installed here")


def _hidden_errors(record: Record) -> Iterator[Verdict]:
    """An exception that no program raises on purpose, in a hook that then does nothing at all."""
    if not record.is_idle or any(trial.effect.crash for trial in record.trials):
        return
    files = {os.path.basename(script.file): script.file for script in reversed(record.source.scripts[1:])}
    for trial in record.traced:
        if trial.hidden_crash and trial.origin == "ordinary" and not _FORESEEN.search(trial.hidden_crash):
            message = f"it throws away a complaint, and {_outcome(record, trial)}: {trial.hidden_crash}"
            fix = "correct the error, and do not send stderr to /dev/null"
            yield Verdict("hook-hidden-error", "warning", message, fix, trial, spots=(r"2>\s*/dev/null", "&>"))
        for error in (error for error in trial.raised if error.file in files):
            said, place = f"{error.kind}: {error.text}", (files[error.file], error.line)
            package = _first(_PACKAGE, said)
            is_optional = package and (needs.is_declared(package, record.bench.root) or not record.can_refuse)
            if is_optional:
                yield _lacking(trial, f"the package {package}, which is not installed here")
            elif said == "SystemExit: 2" and trial.firing.exit_code == 0 and record.source.has(_CATCHES_EXITS):
                message = "it means to block but does not: a bare `except` catches its sys.exit(2)"
                yield Verdict("hook-block-ignored", "warning", message, "write `except Exception`", trial, place=place)
            elif package or _MISTAKE.match(said) or _own_file(record, trial, _first(_FILE, said)):
                message = (
                    f"it catches its own failure and says nothing, so it {_outcome(record, trial)}: {shorten(said)}"
                )
                fix = "correct the error, and report on stderr what the handler catches"
                yield Verdict("hook-hidden-error", "warning", message, fix, trial, place=place)


def _own_file(record: Record, trial: Trial, path: str) -> str:
    """`path` within the plugin, if the hook looked in the project for a file that the plugin ships."""
    relative = os.path.normpath(path.removeprefix(f"{trial.payload['cwd']}/"))
    if not trial.plugin_root or relative.startswith("/") or needs.ANY_PROJECT_HAS.match(relative):
        return ""
    folders = {str(record.bench.root), *(os.path.dirname(script.file) for script in record.source.scripts)}
    return relative if any(os.path.isfile(os.path.join(folder, relative)) for folder in folders) else ""


def _under_a_space(record: Record) -> Iterator[Verdict]:
    if not record.spaced:
        return
    plain, spaced = record.spaced
    if spaced.abandoned or spaced.firing.timed_out:
        return
    if spaced.effect.crash or (plain.acted and not spaced.acted) or (spaced.effect.stops and not plain.effect.stops):
        how = spaced.effect.crash or "its answer changes"
        message = f"it works only while no folder above it has a space in its name: {how}"
        spots = (
            r"""(?<!["'=\w])\$\{?\w*(?:ROOT|DIR|root|dir)\b""",
            r"""(?<!["=])\$\(dirname|dirname \$""",
            r"\.pathname",
        )
        yield Verdict("hook-path-space", "warning", message, "put every path in double quotes", spaced, spots=spots)
