"""What an examination yields: findings, the state of each component, and the probes behind them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.agents.plugin import Severity

Kind = Literal["hook", "skill", "agent", "command", "mcp"]
# working: seen to work. suspect: it has a warning. broken: it has an error. not-exercised: nothing shows either way.
Status = Literal["working", "suspect", "broken", "not-exercised"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`error` is shown to be broken, `warning` is likely or possibly intended, and `note` is no fault.

    `message` names the cause, `evidence` is what was seen, and `component` is the name of a Component, if it is
    about one. `file` may be absolute: the report makes it relative to the source. Text from the plugin may stand in
    any field as it is, since each output format escapes it.
    """

    code: str
    severity: Severity
    message: str
    file: str = ""
    line: int | None = None
    evidence: str = ""
    fix: str = ""
    component: str = ""
    # The plugin that it belongs to, which the audit fills in.
    plugin: str = ""
    # The CLI under which it is so; and, in an audit for several, one under which the component is free of it.
    cli: str = ""
    works_in: str = ""


@dataclass(frozen=True, kw_only=True)
class Component:
    """`detail` says what was seen, or why nothing was. `file` and `line` are where it is declared.

    An examiner need only tell `working` from `not-exercised`: the audit marks a component `broken` or `suspect`
    from the findings that name it or its place.
    """

    kind: Kind
    name: str
    status: Status
    detail: str = ""
    file: str = ""
    line: int | None = None
    plugin: str = ""
    cli: str = ""
    # False for one that the CLI leaves out.
    loaded: bool = True
    # False for one that lies in a plugin's folder but is not installed with it.
    shipped: bool = True
    # In an audit for several CLIs, the same component has the same number under each, within its plugin.
    row: int | None = None
    # Whether what it is for was seen, or seen to fail. One that has a warning is `suspect` either way.
    exercised: bool = False
    # A guard that could not start here, or lacked what it decides with, so that nothing shows that it guards.
    cannot_start: bool = False


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A case as plain data, whose checks pass once the component works.

    `arguments` is the case's `hook:` or `agent:` section less the source, which is written under `source_key`.
    `pins` are further checks, of what the audit saw. Each is kept if it holds in every one of `tries` runs of the case.
    """

    id: str
    target: Literal["hook", "agent"]
    arguments: dict[str, Any]
    checks: list[Any]
    description: str = ""
    source_key: Literal["plugin", "plugin_dir"] = "plugin"
    # Set in an audit for several CLIs.
    cli: str = ""
    pins: list[Any] = field(default_factory=list)
    tries: int = 1
    # It fails until an error is fixed.
    shows_error: bool = False
    # Why it does not pass by itself, and so is not saved.
    failure: str = ""


@dataclass
class Examination:
    findings: list[Finding] = field(default_factory=list)
    components: list[Component] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    # Those that the plugin declares, as in an `env`, and that its hooks or servers may have printed.
    secrets: set[str] = field(default_factory=set, repr=False)

    @classmethod
    def joined(cls, parts: Iterable[Examination]) -> Examination:
        whole = cls()
        for part in parts:
            whole.findings += part.findings
            whole.components += part.components
            whole.probes += part.probes
        return whole
