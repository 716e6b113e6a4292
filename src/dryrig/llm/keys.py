"""Choosing the keys of a request to a real model, and holding back those that were not meant for its endpoint."""

from __future__ import annotations

from dryrig.core.errors import SetupError
from dryrig.core.secret_names import Hint, hint_of
from dryrig.http.credentials import PROVIDERS, why_withheld
from dryrig.llm.live import KEY_VARIABLES, LiveModel
from dryrig.llm.upstream import Destination, variable

_HOW_TO_PAIR = "give `key` and `base_url` together: in one table of dryrig.toml, or as arguments of one call"


class Keys:
    """The credentials on their way to one URL. Each method gives "" for one that may not go there."""

    def __init__(self, model: LiveModel, url: str) -> None:
        self._model, self._url = model, url
        self._withheld: list[str] = []

    def given(self) -> str:
        """The model's own key."""
        key = (self._model.key or "").strip()
        shell = [variable(url) for name, url in KEY_VARIABLES.items() if variable(name) == key]
        return self._checked("the given key", key, [self._model.key_for, *shell], _HOW_TO_PAIR)

    def from_variable(self, name: str) -> str:
        url = KEY_VARIABLES[name]
        return self._checked(name, variable(name), [variable(url)], f"set {url} to that endpoint, or {_HOW_TO_PAIR}")

    def custom_header(self, name: str, value: str) -> str:
        label, url = f"the header {name} of ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_BASE_URL"
        return self._checked(label, value, [variable(url)], f"set {url} to that endpoint")

    def destination(self, headers: dict[str, str], *, no_key: str) -> Destination:
        """Raises SetupError if a provider would be asked with no key. `no_key` says how to give one."""
        withheld = "; ".join(dict.fromkeys(self._withheld))
        has_key = any(hint_of(name) is not Hint.NONE for name in headers)
        if not has_key and any(provider.serves(self._url) for provider in PROVIDERS):
            raise SetupError(withheld or no_key)
        return Destination(self._url, headers, withheld)

    def _checked(self, name: str, value: str, paired_with: list[str | None], remedy: str) -> str:
        if why := why_withheld(name, value, self._url, paired_with):
            self._withheld.append(f"{why}. To pair them, {remedy}")
            return ""
        return value
