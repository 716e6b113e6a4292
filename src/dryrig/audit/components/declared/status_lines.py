"""Status lines: each is run on the payload of a session that has had one answer, and must print something."""

from __future__ import annotations

import re

from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import Hook
from dryrig.audit.components.declared.group import NOT_RUN, Group
from dryrig.audit.components.empty_repository import repository_files
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.errors import RunError
from dryrig.core.events import Egress, HookFiring
from dryrig.core.text import quote, shorten
from dryrig.files import git
from dryrig.rules import declarations
from dryrig.sandbox.policy import SandboxMode

_SECONDS = 10.0
_TRANSCRIPT = ({"user": "hello"}, {"assistant": "Hello."})
# The script is the user's own, in the home folder or elsewhere on that machine.
_OUTSIDE = re.compile(r"""(?:^|[\s"'=])(?:~/|\$\{?(?:HOME|CLAUDE_CONFIG_DIR)\b|/(?:Users|home|opt)/|[A-Za-z]:[/\\])""")
_LACKS_SOMETHING = re.compile(
    r"(?m): (?:command )?not found$|No module named|Cannot find (?:module|package) '[^./]|env: .*No such"
)
# What jq, JavaScript and Python print for a field that the payload lacks.
_MISSING_VALUE = re.compile(r"\b(?:null|undefined|NaN|None)\b|\[object Object\]")


class StatusLines(Group):
    kind = "statusline"

    def _read(self) -> AuditPart:
        return AuditPart.join(self._line_result(line, NOT_RUN, self._faults(line)) for line in self.plugin.status_lines)

    def _run(self, sandbox: SandboxMode) -> AuditPart:
        return AuditPart.join(self._try(line, sandbox) for line in self.plugin.status_lines)

    def _line_result(self, line: Hook, detail: str, findings: list[Diagnostic], **how: bool) -> AuditPart:
        name = line.event[0].lower() + line.event[1:]
        return self._result(name, line.place, detail, findings, in_plugin=bool(line.plugin_root), **how)

    def _faults(self, line: Hook) -> list[Diagnostic]:
        folder = Folder(self.plugin.root)
        check_hook_command(folder, line)
        return [
            found.replace(message=found.message.replace(f"{line.event} hook", "status line"))
            for found in folder.diagnostics
        ]

    def _try(self, line: Hook, sandbox: SandboxMode) -> AuditPart:
        from dryrig.agents.hooks.api import run_hook

        faults = self._faults(line)
        has_repository = not line.plugin_root and git.repository_root(self.plugin.root) == self.plugin.root
        files = None if has_repository else repository_files()
        try:
            trace = run_hook(line, line.event, sandbox=sandbox, timeout=_SECONDS, transcript=_TRANSCRIPT, files=files)
        except RunError as error:
            return self._line_result(line, shorten(str(error)), faults)
        [firing] = trace.of_type(HookFiring)
        effect, errors = firing.effect, firing.stderr or ""
        failure = effect.crash or next(iter(effect.misread), "")
        if failure and any(fault.severity == "error" for fault in faults):
            return self._line_result(line, "", [fault.replace(evidence=failure) for fault in faults], exercised=True)
        lacks = effect.missing_dependency or trace.of_type(Egress) or _LACKS_SOMETHING.search(errors)
        if (failure or not effect.user_text) and (lacks or _OUTSIDE.search(line.command)):
            return self._line_result(
                line, f"it needs something that is missing here: {shorten(failure or errors)}", faults
            )

        def report(problem: str, severity: Severity, fix: str = "") -> None:
            evidence = f"it printed {quote(firing.stdout or errors, 200)}, and exited with {firing.exit_code}"
            message = f"the status line {problem}"
            faults.append(
                declarations.STATUS_LINE_FAILED.report(
                    message, line.place, severity=severity, evidence=evidence, fix=fix
                )
            )

        # A script that goes on after an error, and exits with 0, still has its text shown.
        if failure and (firing.exit_code or not (firing.stdout or "").strip() or effect.misread):
            report(f"shows nothing: {shorten(failure, 300)}", "error")
        elif failure:
            report(f"fails in part: {shorten(failure, 300)}", "warning")
        elif not effect.user_text.strip():
            report("prints nothing", "warning")
        elif (missing := _MISSING_VALUE.search(effect.user_text)) and not lacks:
            report(f"shows {missing[0]} for a value", "warning", "read a field that the payload has, or give a default")
        shown = f"shows {quote(effect.user_text, 80)}"
        return self._line_result(line, shown, faults, worked=bool(effect.user_text.strip()), exercised=True)
