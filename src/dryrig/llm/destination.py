"""Where a request to a real model goes, and which keys may go with it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

import msgspec

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.secrets.names import SecretHint, hint_of
from dryrig.http.credentials import PROVIDERS, why_withheld
from dryrig.llm.remote import KEY_VARIABLES, RemoteModel

_HOW_TO_PAIR = "give `key` and `base_url` together: in one table of dryrig.toml, or as arguments of one call"


class Destination(msgspec.Struct, frozen=True):
    """A URL with the headers that authenticate to it. `withheld` says which keys were left out, and why."""

    url: str
    headers: Mapping[str, str]
    withheld: str = ""

    def __repr__(self) -> str:
        return f"Destination({self.host!r})"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def url_for(self, model_name: str) -> str:
        """Return the URL with `{model}` filled in. The name comes from the run, so it is kept to one path segment."""
        parts = urlsplit(self.url)
        segment = quote(model_name.strip("."), safe="", errors="replace")
        return parts._replace(path=parts.path.replace("{model}", segment)).geturl()


class KeySelector:
    """Picks the credentials for one URL. Each method returns "" for a credential that may not be sent there."""

    def __init__(self, model: RemoteModel, url: str) -> None:
        self._model = model
        self._url = url
        self._withheld: list[str] = []

    def from_argument(self) -> str:
        """Return the key that the model was given."""
        key = (self._model.key or "").strip()
        paired_in_shell = [getenv(url) for name, url in KEY_VARIABLES.items() if getenv(name) == key]
        return self._if_paired("the given key", key, [self._model.key_for, *paired_in_shell], _HOW_TO_PAIR)

    def from_variable(self, name: str) -> str:
        """Return the key in one of `KEY_VARIABLES`."""
        url = KEY_VARIABLES[name]
        return self._if_paired(name, getenv(name), [getenv(url)], f"set {url} to that endpoint, or {_HOW_TO_PAIR}")

    def from_header(self, label: str, value: str, url_variable: str) -> str:
        """Return the value of a custom header, which is paired with the endpoint in `url_variable`."""
        return self._if_paired(label, value, [getenv(url_variable)], f"set {url_variable} to that endpoint")

    def destination(self, headers: dict[str, str], *, no_key: str) -> Destination:
        """Return the destination. Raises SetupError, with the advice `no_key`, if a provider would get no key."""
        withheld = "; ".join(dict.fromkeys(self._withheld))
        has_key = any(hint_of(name) is not SecretHint.NONE for name in headers)
        if not has_key and any(provider.serves(self._url) for provider in PROVIDERS):
            raise SetupError(withheld or no_key)
        for name, value in headers.items():
            if not (name + value).isascii() or not (name + value).isprintable():
                raise InvalidInput(f"the key for the header {name!r} has a line break or another invalid character")
        return Destination(self._url, headers, withheld)

    def _if_paired(self, label: str, value: str, paired_with: list[str | None], remedy: str) -> str:
        if reason := why_withheld(label, value, self._url, paired_with):
            self._withheld.append(f"{reason}. To pair them, {remedy}")
            return ""
        return value


def bearer_destination(model: RemoteModel, url: str, variables: tuple[str, ...], *, no_key: str) -> Destination:
    """Return a destination whose bearer token is the model's key, or else the first of `variables` that is set."""
    keys = KeySelector(model, url)
    variable = next(filter(getenv, variables), variables[0])
    key = keys.from_variable(variable) if model.key is None else keys.from_argument()
    return keys.destination({"authorization": f"Bearer {key}"} if key else {}, no_key=no_key)


def api_url(base: str, path: str) -> str:
    """Return the URL of a path such as `/v1/messages`. The base may end in `/v1`, in the whole path, or in neither."""
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/").removesuffix(path).removesuffix("/v1")
    return parts._replace(path=prefix + path, fragment="").geturl()


def getenv(name: str) -> str:
    """Return an environment variable without surrounding whitespace, or "" if it is unset."""
    return os.environ.get(name, "").strip()
