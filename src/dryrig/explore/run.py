"""`Run`, the result of running one hook on one scenario."""

from __future__ import annotations

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookOutcome
from dryrig.explore.observation import Observation
from dryrig.explore.scenario import HookEvent, Scenario


class Run:
    """One run of a hook."""

    def __init__(
        self,
        scenario: Scenario,
        payload: HookEvent,
        outcome: HookOutcome,
        site: HookSite,
        observation: Observation,
        *,
        traced: bool,
    ) -> None:
        self.scenario, self.payload, self.observation, self.traced = scenario, payload, observation, traced
        self.root, self.firing = site.plugin_root or site.project_root, outcome.firing
