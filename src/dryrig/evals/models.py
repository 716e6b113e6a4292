"""Which real models a run asks."""

from __future__ import annotations

import contextlib

from dryrig.cases.case import Case
from dryrig.cases.experiment import Setup
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.llm.grader import configured_base_url, configured_judge
from dryrig.llm.live import LiveModel, checked_url
from dryrig.runs.folder import Selection


class Models:
    """One LiveModel for each name, so that all its trials share a throttle. Names alone need no key or endpoint."""

    def __init__(self, config: Config, selection: Selection, key: str | None = None) -> None:
        self._config, self._settings, self._selection, self._key = config, config.settings.eval, selection, key
        self.by_name: dict[str, LiveModel] = {}
        if selection.base_url is not None:
            checked_url(selection.base_url, "--base-url")

    def _expanded(self, text: str | None) -> str | None:
        """The lock is checked where the variables of a real run are not set."""
        with contextlib.suppress(*([InvalidInput] if self._selection.from_lock else [])):
            return text and self._config.expand(text)
        return None

    @property
    def default_name(self) -> str | None:
        return self._selection.model or self._expanded(self._settings.model)

    @property
    def judge_name(self) -> str | None:
        written = self._config.settings.judge.model
        return self._selection.judge_model or (self._expanded(written) if written else self.default_name)

    def name_for(self, setup: Setup) -> str | None:
        return setup.spec.model if setup.own_model else self._selection.model or setup.spec.model or self.default_name

    def for_setup(self, case: Case, setup: Setup) -> LiveModel:
        if not (name := self.name_for(setup)):
            raise InvalidInput(
                f"{case.id} needs a real model: give --model NAME, or set model under [eval]", case.place
            )
        if name not in self.by_name:
            self.by_name[name] = self._new(name, is_an_arm=setup.own_model and name != self.default_name)
        return self.by_name[name]

    def judge(self) -> LiveModel | None:
        """Never the object that trials use, whose cost limit would leave a paid trial without its grade."""
        name = self.default_name or self.judge_name
        under_test = self._new(name, is_an_arm=not self.default_name) if name else None
        selection = self._selection
        return configured_judge(self._config, under_test, model=selection.judge_model, base_url=selection.judge_url)

    def _new(self, name: str, *, is_an_arm: bool) -> LiveModel:
        settings = self._settings
        # One model's price is never put on another.
        is_priced = name == self._expanded(settings.model) if settings.model else not is_an_arm
        try:
            given_url = self._selection.base_url
            is_replaced = bool(given_url) or self._selection.from_lock
            configured_url = configured_base_url(self._config, settings.base_url, is_replaced=is_replaced)
            return LiveModel(
                name,
                given_url or configured_url,
                key=self._expanded(settings.key) if self._key is None else self._key,
                key_for=(configured_url if self._key is None else given_url) or "",
                price=settings.prices.get(name, settings.price if is_priced else None),
                prices=settings.prices,
                retries=settings.retries,
                max_retry_wait=settings.max_retry_wait,
                max_requests=settings.max_requests,
            )
        except InvalidInput as error:
            file = self._config.file
            raise InvalidInput(f"[eval] {error.cause}", Place(display_path(file)) if file else None) from None
