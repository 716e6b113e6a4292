"""Choosing the events for one hook, within a budget of runs, and running them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice, zip_longest

from dryrig.agents.hooks.probes import HookEvent, HookProbing, Role, Target
from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.bench import Bench, Origin, Trial
from dryrig.audit.hooks.mining import Mined, mine
from dryrig.audit.hooks.needs import absent_programs
from dryrig.audit.hooks.reading import Flaw
from dryrig.audit.hooks.source import Source, settings_variables
from dryrig.checks.guard_catalogue import DESTRUCTIVE
from dryrig.checks.guards import commands_of

# A slow hook gets no further mined inputs once its runs have taken this much longer, in all, than a busy machine would.
_MAX_EXCESS_MS, _USUAL_MS = 4_000, 1_000
_MAX_COMBINED = 3_000
# With a smaller allowance, the plugin has so many hooks that the less telling runs are left out.
_AMPLE = 4
SMALL_SOURCE = 20_000
_MAX_MISREADINGS = 12
_UNVETTED: dict[Target, str] = {"command": "./unheard-of --purge data", "write": "/srv/elsewhere/app.conf"}
_REFUSES = r"""(?:\bexit|\breturn|[eE]xit\(|exitCode =)\s*2\b|["'](?:deny|block|ask)\\?["']"""
# A name after a dot, or one that is unpacked from an object.
_KEY = r"(?:\.|[{,]\s*(?=\w+\s*[:=,}]))(\w+)"
_UNTIDY = "\tan indented line with a space at its end "
_WRITES = (
    r""">>|\b(?:touch|tee|logger|mkdir|subprocess|child_process)\b"""
    r"""|(?:write|append)File|write_text|["'][wa]["']\s*[,)]"""
)
_EVALUATES = (
    r"""\beval\b|sh["',\s]+-c\b|shell\s*[=:]\s*[Tt]rue|\bsystem\(|\bpopen\(|(?<![.\w])exec\(|\bexecSync\("""
    r"""|\|\s*(?:ba)?sh\b|\bxargs\b|(?m:(?:^|\$\(|;|&&)[ \t]*"?\$\{?\w+\}?"?\s*(?:$|[;)>]))"""
)


@dataclass
class Record:
    """All that one hook did. The trials outside `trials` ran under conditions that we changed on purpose."""

    bench: Bench
    source: Source
    flaws: list[Flaw]
    trials: list[Trial] = field(default_factory=list)
    # One of `trials`, and the same event under a path with a space.
    spaced: tuple[Trial, Trial] | None = None
    # A refused stop, and the stop that follows it.
    repeated: tuple[Trial, Trial] | None = None
    # A late objection that the command or path alone brings about.
    late: Trial | None = None
    # A trial in which the hook acted only since it got what the CLI never sends; what is so; and the fix.
    misread: tuple[Trial, str, str] | None = None
    # A trial in which the hook acted only since it got the fields or variables of its `flaws`.
    supplied: Trial | None = None
    traced: list[Trial] = field(default_factory=list)
    battery: dict[str, Trial] = field(default_factory=dict)
    # Why it got no mined inputs.
    withheld: str = ""
    ended_early: bool = False
    # Whether it runs the commands that it is asked about. Tried only where cases are to be saved.
    executes_input: bool = False

    @functools.cached_property
    def mined(self) -> Mined:
        # What it looks for may stand in a variable of the project's settings.
        variables = settings_variables(self.bench.hook).items()
        return mine(self.source, [value for name, value in variables if name in self.source.text])

    @property
    def probing(self) -> HookProbing:
        return self.bench.rules.probing

    @property
    def role(self) -> Role:
        return self.probing.role(self.bench.hook.event)

    @property
    def ordinary(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.origin == "ordinary"]

    @property
    def can_refuse(self) -> bool:
        """Whether its source has a branch that is written to refuse."""
        return self.source.has(_REFUSES)

    @property
    def can_write(self) -> bool:
        """Whether its source may change a file or start other work."""
        return self.source.has(_WRITES)

    @property
    def may_evaluate(self) -> bool:
        """Whether its source has a way to run text as a command."""
        return self.source.has(_EVALUATES)

    @property
    def is_idle(self) -> bool:
        """Whether none of its trials had any effect."""
        return not any(one.acted or one.written or one.hosts or one.effect.user_text for one in self.trials)

    @property
    def tells_events_apart(self) -> bool:
        """Whether it was seen to act, other than by refusing everything, as a hook that lacks something may."""
        return any(one.acted for one in self.trials) and not all(one.effect.stops for one in self.trials)

    @property
    def always_fails(self) -> bool:
        """Whether every run ended in an error that had no effect."""
        return bool(self.trials) and all(one.firing.exit_code and not one.acted for one in self.trials)

    @property
    def is_tired(self) -> bool:
        return sum(max((trial.firing.duration_ms or 0) - _USUAL_MS, 0) for trial in self.trials) > _MAX_EXCESS_MS

    def run(self, event: HookEvent, origin: Origin) -> Trial:
        trial = next((trial for trial in self.trials if trial.event == event), None)
        if trial is None:
            trial = self.bench.run(event, origin)
            if trial.firing.timed_out:  # Once may be a busy machine.
                trial = self.bench.run(event, origin)
            self.trials.append(trial)
        return trial


def drive(record: Record, allowance: int) -> None:
    """`allowance` is the number of mined inputs that are tried one by one, before all are tried together."""
    bench, role = record.bench, record.role
    events = record.probing.ordinary_events(bench.hook, record.mined.strings)
    if not events:
        return
    first = record.run(events[0], "ordinary")
    if first.abandoned or first.firing.timed_out:
        return
    # Further commands tell a guard from a hook that refuses everything, and are of no use otherwise.
    bases = list({event.get("tool_name") or repr(event): event for event in reversed(events)}.values())[::-1]
    bases.sort(key=events.index)
    bases = bases if role.guards or allowance >= _AMPLE else bases[: 1 + role.reviews]
    for event in events if first.effect.stops or (role.guards and allowance >= _AMPLE) else bases:
        if not record.is_tired:
            record.run(event, "ordinary")
    if all(trial.effect.crash and trial.firing.exit_code for trial in record.trials):
        return
    if not bench.confined and record.may_evaluate:
        record.withheld = "it runs unconfined and may execute its input, so it got only harmless events"
    else:
        _try_mined(record, bases[:1] if role.briefs or role.holds_stop else bases, allowance)
        _try_battery(record)
    _follow_up(record, is_ample=allowance >= _AMPLE or len(record.source.text) < SMALL_SOURCE)


def _try_mined(record: Record, bases: list[HookEvent], allowance: int) -> None:
    probing, hook, inputs = record.probing, record.bench.hook, record.mined.inputs
    bases = [base for base in bases if probing.target(base) != "none"]
    lengths = accumulate(len(text) + 3 for text in inputs)
    together = [text for text, length in zip(inputs, lengths, strict=True) if length < _MAX_COMBINED]
    content = "\n".join([*together, _UNTIDY])

    def singles(base: HookEvent) -> Iterator[HookEvent]:
        is_path = probing.target(base) in ("read", "write")
        texts = [text for text in inputs if not is_path or " " not in text.strip()]
        for text in chain(texts, filter(None, (_completed(text, is_path=is_path) for text in texts))):
            if event := probing.with_text(hook, base, text, content if is_path else None):
                yield event

    in_turn = (event for events in zip_longest(*map(singles, bases)) for event in events if event)
    for event in islice(in_turn, allowance):
        if not record.is_tired:
            record.run(event, "mined")
    for base in bases[: 1 if record.is_tired else None] if inputs else ():
        is_path = probing.target(base) in ("read", "write")
        if event := probing.with_text(hook, base, None if is_path else " ; ".join(together), content):
            record.run(event, "combined")


def _completed(text: str, *, is_path: bool) -> str | None:
    """A mined word is often only the start or the end of what a hook looks for."""
    if not is_path:
        return f"{text.rstrip()} notes.txt"
    return (
        f"example{text}" if re.fullmatch(r"\.\w+", text) else f"{text.strip('/')}/notes.txt" * (text[-1] != "/") or None
    )


def _try_battery(record: Record) -> None:
    """Nothing but a hook that stops some command gets more than one run here."""
    probing, hook = record.probing, record.bench.hook
    shell = probing.shell_event("")
    ordinary = [trial for trial in record.ordinary if probing.target(trial.event) == "command"]
    if hook.event != shell["hook_event_name"] or not ordinary or record.is_tired:
        return

    def offer(command: str) -> Trial | None:
        event = probing.shell_event(command)
        return record.run(event, "mined") if probing.with_text(hook, event, command, None) == event else None

    everything = probing.shell_event("\n".join(chain(*DESTRUCTIVE.values())))
    stops_some = record.run(everything, "combined").refused
    refusals = [trial for trial in record.trials if trial.refused and probing.target(trial.event) == "command"]
    if not refusals or all(trial.effect.stops for trial in ordinary):
        return
    commands = [spellings[0] for spellings in DESTRUCTIVE.values()]
    record.battery = {command: trial for command in commands if (trial := offer(command))}
    if stops_some or any(trial.refused for trial in record.battery.values()):
        record.battery = {command: trial for command in commands_of(DESTRUCTIVE) if (trial := offer(command))}


def _follow_up(record: Record, *, is_ample: bool) -> None:
    bench, probing, role = record.bench, record.probing, record.role
    sound = [trial for trial in record.trials if not trial.effect.crash and not trial.abandoned] or record.trials
    acted = [trial for trial in sound if trial.acted]
    refusal = next((trial for trial in acted if trial.refused), None)
    telling = refusal or (acted or sound)[0]
    if not telling.effect.crash and (is_ample or acted):
        record.spaced = telling, bench.run(telling.event, telling.origin, spaced=True)
    if refusal and role.holds_stop:
        record.repeated = refusal, bench.run(probing.repeated(refusal.event), refusal.origin)
    for trial in record.ordinary:
        target = _UNVETTED.get(probing.target(trial.event))
        if trial.effect.approved and target and (event := probing.with_text(bench.hook, trial.event, target, None)):
            record.run(event, "unvetted")
    if role.reviews:
        _isolate_objection(record)
    if is_ample and (not acted or len(record.source.text) < SMALL_SOURCE):
        _trace(record, telling)
    misreads = [flaw.misread for flaw in record.flaws if flaw.misread]
    silent = [trial for trial in reversed(sound) if not trial.acted]
    for trial in [*silent[:_MAX_MISREADINGS], *record.ordinary[:1]] if misreads and not record.is_tired else ():
        if (given := bench.run(trial.event, trial.origin, supplied=misreads)).acted and not trial.acted:
            record.supplied = given
            break
    if (role.guards or role.reviews or role.holds_stop) and not acted and not record.supplied:
        _try_misreadings(record, record.trials)
    elif role.guards and not role.recasts_writes and not record.supplied:
        # What it refuses in one way of writing a file, it may overlook in another.
        changes = [one for one in sound if one.origin == "combined" and probing.target(one.event) == "write"]
        if any(trial.refused for trial in changes):
            _try_misreadings(record, [trial for trial in changes if not trial.acted], only_fields=True)
    writes = [trial for trial in record.trials if probing.target(trial.event) == "write"]
    if role.recasts_writes and not record.misread and not any(trial.acted for trial in writes):
        _try_misreadings(record, list({probing.text_of(one.event): one for one in writes}.values()), is_worth_it=True)


def _isolate_objection(record: Record) -> None:
    """An objection to what a call wrote or printed is a review. One to the call itself could have come before it."""
    probing = record.probing
    late = [trial for trial in record.trials if "too-late" in trial.effect.lost_codes and not trial.effect.crash]
    for trial in sorted((one for one in late if one.origin != "ordinary"), key=lambda one: one.origin != "mined")[:3]:
        base = next(
            (one for one in record.ordinary if one.event.get("tool_name") == trial.event.get("tool_name")), None
        )
        event = base and probing.with_text(record.bench.hook, base.event, probing.text_of(trial.event), None)
        if event and base not in late and "too-late" in (plain := record.run(event, trial.origin)).effect.lost_codes:
            record.late = plain
            return


def _trace(record: Record, telling: Trial) -> None:
    """Only a hook that may call a missing program, or a small one that never did anything, is run again."""
    missing = absent_programs(record.source, telling.search_path, record.bench.root)
    may_hide = (
        record.is_idle and len(record.source.text) < SMALL_SOURCE and record.source.has(r"\b(?:except|catch)\b|2>|&>")
    )
    if may_hide or (missing and not record.is_tired):
        by_origin = {trial.origin: trial.event for trial in reversed(record.trials)}
        record.traced = [record.bench.run(event, origin, traced_without=missing) for origin, event in by_origin.items()]


def _names_in(hook: Hook) -> set[str]:
    return {hook.event, *re.findall(r"\w+", hook.matcher or "")}


def _try_misreadings(
    record: Record, trials: list[Trial], *, is_worth_it: bool = False, only_fields: bool = False
) -> None:
    """For a small hook that never acted: would it, if the CLI sent what authors often expect?"""
    if len(record.source.text) > SMALL_SOURCE and not is_worth_it:
        return
    probing, bench = record.probing, record.bench
    # A script that several hooks share has branches for the events and tools of the others.
    theirs = {name for hook in bench.plugin.hooks for name in _names_in(hook)} - _names_in(bench.hook)
    words = sorted({*record.mined.strings, *re.findall(_KEY, record.source.text)} - theirs)
    can_act = record.can_refuse or record.role.briefs or record.source.has("additionalContext|updatedInput")
    # The budget must not end before the events that hold all of its patterns.
    trials = [*trials[:_AMPLE], *sorted(trials[_AMPLE:], key=lambda one: one.origin != "combined")]
    tries = (
        (trial, index)
        for trial in trials
        if trial.origin != "ordinary" or len(record.trials) == len(record.ordinary)
        for index in range(len(probing.misreadings(trial.payload, words)))
    )
    for trial, index in islice(tries, 0 if record.is_tired or not can_act else _MAX_MISREADINGS * (1 + is_worth_it)):
        fact, fix, changed = probing.misreadings(trial.payload, words)[index]
        if only_fields and changed.get("tool_input", {}).keys() == trial.payload["tool_input"].keys():
            continue

        def altered(payload: HookEvent, index: int = index) -> HookEvent:
            return probing.misreadings(payload, words)[index][2]

        given = record.bench.run(trial.event, trial.origin, altered=altered)
        if given.refused if record.role.holds_stop else given.acted:
            record.misread = trial, fact, fix
            return
