"""The real models of an eval: which ones each case uses, and the cost limit that they share."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence

from dryrig.agents.registry import profile_for
from dryrig.cases.case import Case, ExperimentCase
from dryrig.cases.experiment import ArmSpec
from dryrig.checks.general.embedder import model_name
from dryrig.checks.general.graded import Rubric, Similar, graded_among, own_judges
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.http.urls import check_url
from dryrig.llm.grader import configured_base_url, configured_judge
from dryrig.llm.live import LiveModel
from dryrig.runner.budget import Budget
from dryrig.runner.inputs.addresses import Address
from dryrig.runs.selection import Selection

_JUDGE_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
# Hashed in place of a URL, so this text is part of the lock's format.
_DEFAULT_ENDPOINT = "the provider's own"


class ModelPool:
    """One LiveModel for each name, so that its trials share a throttle. Names and addresses need no key."""

    def __init__(self, config: Config, selection: Selection, key: str | None = None) -> None:
        self._config = config
        self._settings = config.settings.eval
        self._selection = selection
        self._key = key
        self.by_name: dict[str, LiveModel] = {}
        if selection.base_url is not None:
            check_url(selection.base_url, "--base-url")

    def names_for(self, case: Case) -> dict[str, str]:
        """Return the names of the models that a case uses, as far as they are known, by their role."""
        names = {}
        if case.judged and self._judge_name:
            names["judge model"] = self._judge_name
        if any(isinstance(check, Similar) for check in graded_among(case.every_check)):
            names["semantic model"] = model_name(self._config)
        for label, arm in arms_of(case).items():
            if name := self._name_for(arm):
                names[f"model of {label}" if label else "model"] = name
        return names

    def addresses_for(self, case: Case) -> dict[str, Address]:
        """Return the hashed endpoints of the models and judges that a case uses."""
        selection, judge = self._selection, self._config.settings.judge
        model_urls = (self._settings.base_url, selection.base_url)
        addresses = {}
        for label, arm in arms_of(case).items():
            variable = profile_for(arm.spec.cli).endpoint_variable or ""
            addresses[f"the endpoint of {label or 'the model'}"] = self._endpoint(*model_urls, variable)
        for model in own_judges(case.every_check):
            addresses[f"the endpoint of {model.name}"] = self._endpoint(None, model.base_url, "ANTHROPIC_BASE_URL")
        if any(isinstance(check, Rubric) and not check.judge for check in graded_among(case.every_check)):
            follows_the_model = not (selection.judge_url or judge.base_url) and judge.api == "anthropic"
            urls = model_urls if follows_the_model else (judge.base_url, selection.judge_url)
            addresses["the judge's endpoint"] = self._endpoint(*urls, _JUDGE_VARIABLES[judge.api])
            addresses["the judge's API"] = Address.of_constant(judge.api)
        return addresses

    def model_for(self, case: Case, arm: ArmSpec) -> LiveModel:
        name = self._name_for(arm)
        if not name:
            message = f"{case.id} needs a real model: give --model NAME, or set model under [eval]"
            raise InvalidInput(message, case.place)
        if name not in self.by_name:
            self.by_name[name] = self._new(name, is_an_arm=arm.has_own_model and name != self._default_name)
        return self.by_name[name]

    def new_judge(self) -> LiveModel | None:
        """Return the judge. It is never the trials' own object, whose cost limit would leave a paid trial ungraded."""
        name = self._default_name or self._judge_name
        under_test = self._new(name, is_an_arm=not self._default_name) if name else None
        selection = self._selection
        return configured_judge(self._config, under_test, model=selection.judge_model, base_url=selection.judge_url)

    @property
    def _default_name(self) -> str | None:
        return self._selection.model or self._expand(self._settings.model)

    @property
    def _judge_name(self) -> str | None:
        configured = self._config.settings.judge.model
        return self._selection.judge_model or (self._expand(configured) if configured else self._default_name)

    def _name_for(self, arm: ArmSpec) -> str | None:
        return arm.spec.model if arm.has_own_model else self._selection.model or arm.spec.model or self._default_name

    def _expand(self, text: str | None) -> str | None:
        try:
            return text and self._config.expand(text)
        except InvalidInput:
            # The lock may be checked where the variables of a real run are not set.
            if self._selection.from_lock:
                return None
            raise

    def _endpoint(self, configured: str | None, override: str | None, variable: str) -> Address:
        if override is None and not configured:
            # Where the lock is checked, an endpoint that nothing names is unknown.
            override = os.environ.get(variable, "").strip() or ("" if self._selection.from_lock else _DEFAULT_ENDPOINT)
        return Address.of_url(configured, override, is_a_model=True)

    def _new(self, name: str, *, is_an_arm: bool) -> LiveModel:
        """Create a model from `[eval]` and the options. `is_an_arm` says that only an arm names it."""
        settings, override = self._settings, self._selection.base_url
        # One model's price must never apply to another.
        is_priced = name == self._expand(settings.model) if settings.model else not is_an_arm
        try:
            configured = configured_base_url(self._config, settings.base_url, is_replaced=bool(override))
            return LiveModel(
                name,
                override or configured,
                key=self._expand(settings.key) if self._key is None else self._key,
                key_for=(configured if self._key is None else override) or "",
                price=settings.prices.get(name, settings.price if is_priced else None),
                prices=settings.prices,
                retries=settings.retries,
                max_retry_wait=settings.max_retry_wait,
                max_requests=settings.max_requests,
            )
        except InvalidInput as error:
            file = self._config.file
            raise InvalidInput(f"[eval] {error.cause}", Place(display_path(file)) if file else None) from None


def arms_of(case: Case) -> dict[str, ArmSpec]:
    return case.experiment.arms if isinstance(case, ExperimentCase) else {}


@contextlib.contextmanager
def shared_cost_limit(
    models: Sequence[LiveModel], judges: Sequence[LiveModel], budget: Budget, on_charge: Callable[[float], None]
) -> Iterator[None]:
    """Hold the models to what remains of `budget`, request by request, and report each request's cost.

    The models under test share the limit with each other and with the judges. A judge is stopped only once it has
    spent that much itself, so that a paid trial gets its grade. A judge may be the caller's object, and is restored.
    """
    own_limits = {model: model.max_cost for model in (*models, *judges)}
    remaining = budget.remaining
    lock = threading.Lock()

    def charge_others(payer: LiveModel, cost: float) -> None:
        with lock:
            for other in models:
                if other is not payer and other.max_cost is not None:
                    other.max_cost = max(other.max_cost - cost, 0.0)
        on_charge(cost)

    for model, own_limit in own_limits.items():
        if remaining is not None:
            model.max_cost = min(model.spent + remaining, 1e9 if own_limit is None else own_limit)
        model.on_charge = functools.partial(charge_others, model)
    try:
        yield
    finally:
        for model, own_limit in own_limits.items():
            model.max_cost, model.on_charge = own_limit, None
