"""Output styles: one session shows the selected one in its system prompt, and then switches to each of the others."""

from __future__ import annotations

import functools

from dryrig.agents.components import GREETING
from dryrig.agents.declarations import StyleSupport
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Component
from dryrig.audit.components.declared.group import NOT_RUN, Group
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.events import ModelRequest
from dryrig.core.text import shorten
from dryrig.core.typos import near_miss
from dryrig.rules import components, declarations, layout
from dryrig.sandbox.policy import SandboxMode

_MAX_STYLES = 50


class OutputStyles(Group):
    kind = "output-style"

    @functools.cached_property
    def _selected(self) -> tuple[str, Place] | None:
        """The selected style. The default is none, since it adds nothing to look for."""
        selected = self.support.styles and self.support.styles.selected(self.project)
        return selected if selected and selected[0].lower() != "default" else None

    def _read(self) -> AuditPart:
        parts = [self._style_result(style, NOT_RUN, self._empty(style)) for style in self.plugin.output_styles]
        if self._selected:
            parts.append(
                self._result(f"outputStyle {self._selected[0]}", self._selected[1], NOT_RUN, [self._unknown()])
            )
        return AuditPart.join(parts)

    def _run(self, sandbox: SandboxMode) -> AuditPart:
        from dryrig.agents.api import run_agent

        support, styles = self.support.styles, self.plugin.output_styles
        assert support
        prompts = [
            GREETING,
            *(text for style in styles[:_MAX_STYLES] for text in (support.command(style.name), GREETING)),
        ]
        arguments = self.support.quiet_run(self.plugin, [])
        arguments |= self._workspace("plugin", [style.path for style in styles if style.scope == "project"])
        with self._installed() as folders:
            arguments["plugin_dir"] = folders if any(style.scope == "plugin" for style in styles) else []
            trace = run_agent(prompts, **arguments, cli=self.plugin.cli, sandbox=sandbox, strict=False)
        requests = [request for request in trace.model_requests if request.kind == "main"]
        forced = next(filter(support.is_forced, styles), None)
        parts = [self._judge(style, support, requests, forced) for style in styles]
        if self._selected and requests:
            parts.append(self._judge_selection(*self._selected, support.style_in(requests[0]), forced))
        return AuditPart.join(parts)

    def _style_result(self, style: Component, detail: str, finding: Diagnostic | None = None, **how: bool) -> AuditPart:
        return self._result(
            style.name, place_of(style.path), detail, [finding], in_plugin=style.scope == "plugin", **how
        )

    def _judge(
        self, style: Component, support: StyleSupport, requests: list[ModelRequest], forced: Component | None
    ) -> AuditPart:
        if empty := self._empty(style):
            return self._style_result(style, "", empty, exercised=True)
        own = [request for request in requests if support.style_in(request) == style.name]
        # Variables are filled in, so only lines without one are looked for.
        lines = [line.strip() for line in style.body.split("\n") if line.strip() and "$" not in line]
        if any(all(line in request.text for line in lines[:20]) for request in own):
            return self._style_result(style, "its text reaches the system prompt once it is selected", worked=True)
        if (forced and forced is not style and not own) or style in self.plugin.output_styles[_MAX_STYLES:]:
            return self._style_result(style, f"{forced.name} always applies" if forced else "there are too many to try")
        twin = next((one for one in self.plugin.output_styles if one.name == style.name and one is not style), None)
        message, place = (
            f"the output style {style.name} does not reach the model when it is selected",
            place_of(style.path),
        )
        lost = components.BODY_LOST.report(message, place, evidence="no request has its text")
        if twin:
            message += f": {self.project.relative(twin.path)} has the same name"
            lost = layout.SHADOWED.report(message, place, evidence=lost.evidence)
        return self._style_result(style, "", lost, exercised=True)

    def _judge_selection(self, name: str, place: Place, applied: str, forced: Component | None) -> AuditPart:
        result = functools.partial(self._result, f"outputStyle {name}", place)
        if applied.lower() == name.lower():
            return result("its text is in the system prompt of the first request", worked=True)
        unknown = self._unknown()
        if forced or not unknown:
            return result(f"{forced.name} always applies" if forced else "it is not a style of this project", [unknown])
        severity = "error" if unknown.edits else unknown.severity
        evidence = "the first request has no output style"
        return result("", [unknown.replace(severity=severity, evidence=evidence)], exercised=True)

    def _empty(self, style: Component) -> Diagnostic | None:
        message = f"the output style {style.name} has no text below its front matter, so it tells the model nothing"
        return None if style.body.strip() else components.EMPTY_BODY.report(message, place_of(style.path))

    def _unknown(self) -> Diagnostic | None:
        """Return the finding for a selected style that does not load, unless it is that of another plugin."""
        if not (self._selected and self.support.styles):
            return None
        (name, place), styles = self._selected, self.plugin.output_styles
        names, built_in = [style.name for style in styles], self.support.styles.built_in
        if name in names or name.lower() in map(str.lower, built_in):
            return None
        # A style with a `name` is not found by its file's name, nor a plugin's without the plugin's.
        stem = name.rpartition("/")[2].removesuffix(".md").lower()
        by_file = (
            style.name for style in styles if stem in (style.path.stem.lower(), style.name.partition(":")[2].lower())
        )
        guess = next(by_file, None) or near_miss(name, [*names, *built_in])
        if not guess and ":" in name:
            return None
        message = f"no output style is named {shorten(name, 80)!r} here, so the default applies{did_you_mean(guess)}"
        return declarations.UNKNOWN_OUTPUT_STYLE.report(message, place).fixed_by(name, guess)
