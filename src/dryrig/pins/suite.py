"""`PinnedSuite`: the generated cases of one file, to which it adds new ones, and whose pins it updates."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.sources import resolve_source as fetch_source
from dryrig.cases.descriptions import DELIVERED
from dryrig.cases.hook_tables import read_rows
from dryrig.cases.permission_tables import CALLS
from dryrig.cases.target_sections import resolve_source, selected_hooks
from dryrig.checks.agents.pins import unmet
from dryrig.checks.agents.snapshots import NOT_FIRED
from dryrig.checks.framework.base import as_tuple
from dryrig.core.errors import DryrigError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.templates import difference, with_placeholders_of
from dryrig.core.text import shorten
from dryrig.explore.sources import Sources
from dryrig.pins.answers import Answer, AnswerRecorder, Mapper, Section, input_text
from dryrig.pins.authors import AuthoredText
from dryrig.pins.case_file import CaseFile
from dryrig.pins.components import observe_component
from dryrig.pins.drafts import PINNED, TARGETS, CaseDraft, case_id, is_generated, pin_of
from dryrig.pins.hooks import grouped
from dryrig.pins.tables import row_for, tabulated

SOURCE_KEYS = ("plugin", "plugin_dir", "project")


class PinChange(NamedTuple):
    """What happened to one case. `lines` is the difference, or why the case was refused or removed."""

    case: str
    kind: Literal["updated", "added", "removed", "refused"]
    lines: Sequence[str] = ()
    inputs: Sequence[str] = ()  # Those that it is about, if the case has others too.


class PinnedSuite:
    """`overrides` returns a section with the arguments that a run of it gets, such as `sandbox`."""

    def __init__(self, path: Path, overrides: Callable[[Section], Section], mapper: Mapper = map) -> None:
        self.file, self._folder = CaseFile(path), Path(os.path.abspath(path)).parent
        self.changes: list[PinChange] = []
        self._overrides, self._map = overrides, mapper
        self._recorder = AnswerRecorder(self._folder, overrides, mapper)

    def generated(self) -> Iterator[tuple[int, dict[str, Any]]]:
        return (
            (index, case) for index, case in self.file.kept() if isinstance(case, dict) and is_generated(case.get("id"))
        )

    def update(self, ids: Collection[str] | None = None) -> None:
        """Run the generated cases, or those with these ids, and pin what each does now unless that is a fault."""
        cases = [
            (index, case) for index, case in self.generated() if pin_of(case) and (ids is None or case["id"] in ids)
        ]
        hooks = [(index, case) for index, case in cases if "hook" in case]
        others = [(index, case) for index, case in cases if "hook" not in case]
        rows = [read_rows(case["hook"]) for _, case in hooks]
        observed = iter(self._recorder.observe([row.section for own in rows for row in own]))
        moved: list[tuple[dict[str, Any], CaseDraft]] = []
        for (index, case), own in zip(hooks, rows, strict=True):
            moved += self._update_hook(index, case, [next(observed) for _ in own])
        # Inputs join another case only once that case has its own new pin.
        for case, draft in moved:
            self._move(case, draft)
        for (index, case), answer in zip(others, self._map(self._observe, [case for _, case in others]), strict=True):
            self._update_component(index, case, answer)

    def add(self, draft: CaseDraft, prefix: str, source: str) -> None:
        """Add a case, or those of its inputs that no generated case has yet."""
        section, pin = {draft.source_key: source, **draft.arguments}, pin_of(draft)
        if draft.target == "hook" and pin:
            known = {
                _key(row.section) for _, case in self.generated() if "hook" in case for row in read_rows(case["hook"])
            }
            if new := [row.section for row in read_rows(section) if _key(row.section) not in known]:
                before = len(self.file.cases)
                placed = self._place(new, {"checks": draft.checks}, prefix, draft.subject)
                labels = [] if len(self.file.cases) > before else [input_text(one) or "another state" for one in new]
                self.changes.append(PinChange(placed, "added", inputs=labels))
            return
        new_id = case_id(prefix, draft.subject, pin, section)
        old = next((case for _, case in self.generated() if case["id"] == new_id), None)
        if old is None:
            described = {"description": draft.description} if draft.description else {}
            self.file.cases.append({"id": new_id, **described, draft.target: section, "checks": draft.checks})
            self.changes.append(PinChange(new_id, "added"))
        elif draft.target == "permissions" and pin:
            self._add_calls(old, section, pin)

    def _add_calls(self, case: dict[str, Any], section: Section, pin: dict[str, Any]) -> None:
        if new := [call for call in section[CALLS] if call not in case["permissions"].get(CALLS, ())]:
            old_pin = pin_of(case) or {}
            case["permissions"][CALLS] = [*case["permissions"].get(CALLS, ()), *new]
            _set_pin(case, {CALLS: pin[CALLS] | old_pin.get(CALLS, {})})
            self.changes.append(PinChange(case["id"], "updated", difference(old_pin, pin_of(case))))

    def _place(self, sections: list[Section], rest: dict[str, Any], prefix: str, subject: str) -> str:
        """Put inputs into the case that has the same checks and other keys, or else into a new one. Return its id."""
        for _, case in self.generated():
            if _rest_of(case) == rest and "hook" in case and case["id"].startswith(f"{prefix}/{subject}/"):
                table = case["hook"]
                rows = [row_for(table, section) for section in sections] if "inputs" in table else [None]
                if None not in rows:
                    table["inputs"] = [*table["inputs"], *rows]
                    return str(case["id"])
                together = [*(row.section for row in read_rows(table)), *sections]
                if None not in (joined := tabulated(together))["inputs"]:
                    case["hook"] = joined
                    return str(case["id"])
        new_id = self._free_id(prefix, subject, pin_of(rest), sections[0])
        self.file.cases.append({"id": new_id, "hook": tabulated(sections), **rest})
        return new_id

    def _free_id(self, prefix: str, subject: str, pin: dict[str, Any] | None, section: Section) -> str:
        taken = {case.get("id") for case in self.file.cases if isinstance(case, dict)}
        ids = (case_id(prefix, subject, pin, section, attempt) for attempt in itertools.count())
        return next(one for one in ids if one not in taken)

    def _update_hook(
        self, index: int, case: dict[str, Any], observed: list[Answer]
    ) -> list[tuple[dict[str, Any], CaseDraft]]:
        """Update a case in place. Return the inputs that now have another answer than the rest, which leave it."""
        old = pin_of(case) or {}
        changed = [one for one in observed if one.problem or unmet(old, one.pin, input_text(one.section))]
        if not changed:
            return []
        if not (plugin := self._plugin_of(case)):
            return []
        only, without = (as_tuple(case["hook"].get(name, ())) for name in ("only", "without"))
        hooks = [*selected_hooks(plugin, only, without).hooks, *plugin.status_lines]
        events = {_event_name(one.section) for one in changed}
        if not (hooks := [hook for hook in hooks if hook.event in events]) and not any(one.problem for one in changed):
            self._remove(index, case, "its hook is no longer declared")
            return []
        answers = self._recorder.pinned(changed, AuthoredText(Sources(plugin.root), hooks))
        answers = [
            one._replace(pin=_next_pin(old, one.pin), problem=one.problem or _regression(old, one, plugin))
            for one in answers
        ]
        if refused := [one for one in answers if one.problem]:
            labels = [input_text(one.section) for one in refused] if observed[1:] else []
            self._refuse(case, refused[0].problem, list(filter(None, labels)))
        drafts = [draft for draft in grouped("", answers) if not draft.failure]
        leaving = [_key(one.section) for one in answers if not one.problem]
        staying = [one.section for one in observed if _key(one.section) not in leaving]
        if drafts and not staying:
            # The answer that most of its inputs now get stays in the case.
            main = max(drafts, key=lambda draft: len(draft.arguments.get("inputs", "1")))
            drafts.remove(main)
            staying = [row.section for row in read_rows(main.arguments)]
            self._repin(case, pin_of(main) or {}, is_strict=main.arguments.get("sandbox") == "strict")
        if drafts:
            keys = {_key(section) for section in staying}
            rows = zip(case["hook"]["inputs"], observed, strict=True)
            case["hook"]["inputs"] = [row for row, one in rows if _key(one.section) in keys]
        return [({**case, "checks": _with_pin(case["checks"], old)}, draft) for draft in drafts]

    def _repin(self, case: dict[str, Any], pin: dict[str, Any], *, is_strict: bool = False) -> None:
        old = pin_of(case) or {}
        _set_pin(case, pin)
        if is_strict:
            case["hook"]["sandbox"] = "strict"
        # An id lasts, so that the case keeps its history, unless it would name a decision that is no longer made.
        if old.get("decision") != pin.get("decision"):
            case["id"] = self._free_id(*_prefix_and_subject(case["id"]), pin, case["hook"])
        self.changes.append(PinChange(case["id"], "updated", difference(old, pin)))

    def _move(self, source: dict[str, Any], draft: CaseDraft) -> None:
        """Give inputs a case with their new pin, and with the checks that a user added to their old one."""
        pin, sections = pin_of(draft) or {}, [row.section for row in read_rows(draft.arguments)]
        rest = _rest_of(source) | {"checks": _with_pin(source["checks"], pin)}
        placed = self._place(sections, rest, *_prefix_and_subject(source["id"]))
        labels = [input_text(section) or "one state" for section in sections]
        self.changes.append(PinChange(placed, "updated", difference(pin_of(source), pin), labels))

    def _observe(self, case: dict[str, Any]) -> Answer:
        target = next(key for key in TARGETS if key in case)
        return observe_component(target, self._overrides(case[target]), self._folder)

    def _update_component(self, index: int, case: dict[str, Any], answer: Answer) -> None:
        old = pin_of(case) or {}
        if (not answer.problem and not unmet(old, answer.pin)) or not self._plugin_of(case):
            return
        before, now = old.get("declared", {}), answer.pin.get("declared", {})
        if answer.problem:
            self._refuse(case, answer.problem)
        elif now == {"exists": False}:
            self._remove(index, case, "what it describes is no longer declared")
        elif before.get(DELIVERED) and not now.get(DELIVERED):
            advice = "if it is now invoked in another way, delete the case and run `dryrig audit --write-cases`"
            self._refuse(case, f"its text is empty, or no longer reaches the model; {advice}")
        else:
            self._repin(case, with_placeholders_of(old, answer.pin))

    def _plugin_of(self, case: dict[str, Any]) -> Plugin | None:
        """Return a case's plugin. If a part of it does not load, which may be why the case fails, refuse the case."""
        section = next(case[key] for key in TARGETS if key in case)
        try:
            source = resolve_source(next((section[key] for key in SOURCE_KEYS if key in section), "."), self._folder)
            plugin = load_plugin(fetch_source(source), cli=section.get("cli") or DEFAULT_CLI)
        except DryrigError as error:
            self._refuse(case, str(error))
            return None
        if faults := plugin.faults if plugin.rejected else plugin.hook_load_failures if "hook" in case else []:
            self._refuse(case, f"the plugin does not load: {faults[0]}")
            return None
        return plugin

    def _remove(self, index: int, case: dict[str, Any], reason: str) -> None:
        if error := _first_error(self._plugin_of(case)):
            self._refuse(case, f"{reason}, perhaps because of this error: {error}")
        elif case.keys() - {"id", "checks", *TARGETS} or len(case["checks"]) > 1:
            self._refuse(case, f"{reason}; it holds additions of yours, so delete it yourself")
        else:
            self.file.remove(index)
            self.changes.append(PinChange(case["id"], "removed", [reason]))

    def _refuse(self, case: dict[str, Any], reason: str, inputs: Sequence[str] = ()) -> None:
        self.changes.append(PinChange(case["id"], "refused", [shorten(Redactor().text(reason), 500)], inputs))


def _key(section: Section) -> str:
    return json.dumps({name: value for name, value in section.items() if name != "sandbox"}, sort_keys=True)


def _rest_of(case: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in case.items() if key not in ("id", "hook")}


def _event_name(section: Section) -> str:
    event = section["event"][-1] if isinstance(section["event"], list) else section["event"]
    return str(event["hook_event_name"] if isinstance(event, dict) else event)


def _prefix_and_subject(generated_id: str) -> tuple[str, str]:
    prefix, _, subject = generated_id.rpartition("/")[0].rpartition("/")
    return prefix, subject


def _with_pin(checks: list[Any], pin: dict[str, Any]) -> list[Any]:
    position = next(index for index, check in enumerate(checks) if isinstance(check, dict) and PINNED in check)
    return [*checks[:position], {PINNED: pin}, *checks[position + 1 :]]


def _set_pin(case: dict[str, Any], pin: dict[str, Any]) -> None:
    case["checks"] = _with_pin(case["checks"], pin)


def _next_pin(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Keep what the old pin leaves open, perhaps by a user's choice, wherever it still fits."""
    return dict(with_placeholders_of(old, new)) if new else new


def _first_error(plugin: Plugin | None) -> str:
    return next((fault for fault in plugin.faults if fault.severity == "error"), "") if plugin else ""


def _regression(old: dict[str, Any], answer: Answer, plugin: Plugin) -> str:
    if answer.pin.get("decision") == NOT_FIRED and (error := _first_error(plugin)):
        return f"its hook no longer fires, perhaps because of this error: {error}"
    if codes := [code for code in answer.pin.get("ignored", ()) if code not in old.get("ignored", ())]:
        return f"the CLI now ignores its answer ({', '.join(codes)}); `dryrig audit` says why"
    return ""
