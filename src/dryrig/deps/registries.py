"""The user's package registries, from the user's own configuration of uv, pip, npm and bun.

The tools are asked from the root folder, so that no project's configuration has a say.
"""

from __future__ import annotations

import ast
import base64
import contextlib
import importlib.util
import json
import netrc
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from dryrig.agents.sources.clients import run_client
from dryrig.core.errors import SetupError

_TRUE = ("1", "true", "yes", "on")


class Access(msgspec.Struct, kw_only=True):
    """How to connect to one ecosystem's registries.

    Attributes:
        logins: The Authorization header for the addresses under each `//host/path/`.
        encrypted: The hosts that are configured with HTTPS. No login goes to one of them over plain HTTP.
        unverified: The hosts whose certificates the user does not verify, or `*` for all.
    """

    logins: dict[str, str] = {}
    encrypted: set[str] = set()
    ca_files: list[str] = []
    ca_text: str = ""
    client_certificate: str = ""
    unverified: list[str] = []
    proxy: str = ""
    no_proxy: str = ""

    def add(self, address: str, user: str = "", password: str = "") -> str:
        """Keep the login for a registry's host, and return its address without one. A path becomes a file URL."""
        if "://" not in address and not address.startswith("file:"):
            return Path(os.path.abspath(os.path.expanduser(address))).as_uri()
        parts = urlsplit(address)
        login, _, host = parts.netloc.rpartition("@")
        if parts.scheme == "https":
            self.encrypted.add(host)
        if login:
            user, _, password = map(unquote, login.partition(":"))
        elif not user and not password:
            with contextlib.suppress(OSError, netrc.NetrcParseError):
                found = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").authenticators(
                    parts.hostname or ""
                )
                user, _, password = found or ("", "", "")
        if user or password:
            # An index's files are seldom under its own path, so the longer prefix only decides between two indexes.
            self.logins.setdefault(f"//{host}/", _basic(user, password))
            self.logins.setdefault(f"//{host}{parts.path.rstrip('/')}/", _basic(user, password))
        return parts._replace(netloc=host).geturl()


class PythonIndexes(msgspec.Struct, kw_only=True):
    """The Python indexes. The first of the `groups` that has a package provides it, and `links` always add to it.

    `fallback` is the one among them, if any, that the user did not configure: the tools' own default.
    """

    groups: list[list[str]]
    links: list[str]
    access: Access
    fallback: str = ""


class NpmRegistries(msgspec.Struct, kw_only=True):
    """The npm registry of each scope. That of "" is for all other packages, and is `fallback` if npm chose it."""

    by_scope: dict[str, str]
    access: Access
    fallback: str = ""


def python_indexes() -> PythonIndexes:
    """Return the indexes. A variable comes before a file, and among equals uv's setting comes before pip's."""
    access, env = Access(), os.environ
    uv, pip = _uv_settings(), _pip_settings()

    def named(address: str, name: str = "") -> str:
        if written := re.fullmatch(r"([\w.-]+)=(.+)", address):
            name, address = written.groups()
        prefix = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}"
        return access.add(address, env.get(f"{prefix}_USERNAME", ""), env.get(f"{prefix}_PASSWORD", ""))

    first = [named(text) for text in (*env.get("UV_INDEX", "").split(), *env.get("UV_EXTRA_INDEX_URL", "").split())]
    links = [*env.get("UV_FIND_LINKS", "").split(","), *uv.get("find-links", ()), *pip.get("find-links", "").split()]
    defaults = [env.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")]
    for index in uv.get("index", ()):
        if isinstance(index, dict) and "url" in index and not index.get("explicit"):
            address = named(index["url"], index.get("name", ""))
            (links if index.get("format") == "flat" else defaults if index.get("default") else first).append(address)
    first += map(named, uv.get("extra-index-url", ()))
    defaults += [uv.get("index-url", ""), pip.get("index-url", "")]
    groups, fallback = [], ""
    if not uv.get("no-index") and pip.get("no-index", "").lower() not in _TRUE:
        default = next(filter(None, defaults), None) or (fallback := _default_index())
        groups = [[index] for index in first]
        groups.append([*map(named, filter(None, [default])), *map(access.add, pip.get("extra-index-url", "").split())])
    access.ca_files += filter(None, (pip.get("cert"), env.get("REQUESTS_CA_BUNDLE"), env.get("CURL_CA_BUNDLE")))
    access.client_certificate = pip.get("client-cert") or env.get("SSL_CLIENT_CERT", "")
    access.unverified += [*pip.get("trusted-host", "").split(), *env.get("UV_INSECURE_HOST", "").split()]
    access.unverified += uv.get("allow-insecure-host", ())
    access.proxy = pip.get("proxy", "")
    links = [access.add(link) for link in links if link]
    return PythonIndexes(groups=groups, links=links, access=access, fallback=fallback)


def npm_registries() -> NpmRegistries:
    """Return the registries. A variable comes before a file, and bun's own file comes before npm's."""
    effective = json.loads(_ask("npm", "config", "list", "--json") or "{}")
    variables = {
        _npm_key(name[len("npm_config_") :]): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_") and value
    }
    # npm hides credentials from that list, so its files are read too.
    files = (effective.get("globalconfig"), effective.get("userconfig") or variables.get("userconfig", "~/.npmrc"))
    settings = {key: value for file in filter(None, files) for key, value in _npmrc(file)} | variables
    access = Access(logins=_npm_logins(settings))
    by_scope = _npm_scopes(settings) | _bun_registries(access) | _npm_scopes(variables)
    configured = os.environ.get("BUN_CONFIG_REGISTRY") or by_scope.get("")
    by_scope[""] = configured or effective.get("registry", "")
    by_scope = {scope: access.add(address).rstrip("/") for scope, address in by_scope.items() if address}
    if "" in by_scope and (token := os.environ.get("BUN_CONFIG_TOKEN") or os.environ.get("NPM_CONFIG_TOKEN")):
        access.logins.setdefault(_without_scheme(by_scope[""]), f"Bearer {token}")
    access.ca_files += filter(None, (settings.get("cafile"), os.environ.get("NODE_EXTRA_CA_CERTS")))
    certificates = effective.get("ca") or []
    access.ca_text = certificates if isinstance(certificates, str) else "\n".join(certificates)
    access.unverified += ["*"] if settings.get("strict-ssl") == "false" else []
    proxies = (settings.get(key, "") for key in ("https-proxy", "proxy"))
    access.proxy = next((proxy for proxy in proxies if "://" in proxy), "")
    access.no_proxy = settings.get("noproxy", "")
    return NpmRegistries(by_scope=by_scope, access=access, fallback="" if configured else by_scope.get("", ""))


def _ask(*command: str) -> str:
    """Return what one of the user's tools prints, or "" if it is not installed."""
    if not shutil.which(command[0]):
        return ""
    try:
        return run_client(command, Path("/"), {**os.environ, "COLUMNS": "1000"}).decode(errors="replace")
    except SetupError as error:
        raise SetupError(f"cannot read the configuration of {os.path.basename(command[0])}: {error}") from None


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    return ["pip3" if shutil.which("pip3") else "pip"]


def _pip_settings() -> dict[str, str]:
    listed = re.findall(r"(?m)^(global|install|:env:)\.([\w-]+)=(['\"].*)$", _ask(*_pip(), "config", "list"))
    listed.sort(key=lambda row: ("global", "install", ":env:").index(row[0]))
    variables = {name[4:].lower().replace("_", "-"): text for name, text in os.environ.items() if name[:4] == "PIP_"}
    settings = {key: ast.literal_eval(value) for _, key, value in listed} | variables
    return {key: value for key, value in settings.items() if value}


def _default_index() -> str:
    """Return the index that pip, or else uv, says that it uses by default. "" if neither is installed."""
    text = _ask(*_pip(), "download", "--help") or _ask("uv", "help", "pip", "install")
    found = re.search(r"(?s)(?:--index-url|--default-index) <\w+>.{0,200}?(https://[^\s>)]+)", text)
    return found[1] if found else ""


def _uv_settings() -> dict[str, Any]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        files = []
    else:
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        files = [Path(folder, "uv/uv.toml") for folder in (_config_home(".config"), *system)]
    settings: dict[str, Any] = {}
    for data in map(_toml, files):
        for key, value in (data.get("pip", {}) | data).items():
            settings[key] = settings.get(key, []) + value if isinstance(value, list) else settings.get(key, value)
    return settings


def _bun_registries(access: Access) -> dict[str, str]:
    install = _toml(Path(_config_home(""), ".bunfig.toml")).get("install", {})
    tables = {f"@{scope.removeprefix('@')}": table for scope, table in install.get("scopes", {}).items()}
    found = {}
    for scope, table in (tables | {"": install.get("registry")}).items():
        fields = table if isinstance(table, dict) else {"url": table or ""}
        fields = {key: os.path.expandvars(str(value)) for key, value in fields.items()}
        if address := fields.get("url"):
            found[scope] = access.add(address, fields.get("username", ""), fields.get("password", ""))
            if token := fields.get("token"):
                access.logins[_without_scheme(found[scope])] = f"Bearer {token}"
    return found


def _config_home(default: str) -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser(f"~/{default}")


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text())
    except OSError:
        return {}
    except ValueError as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None


def _npmrc(path: str) -> Iterable[tuple[str, str]]:
    try:
        text = Path(os.path.expanduser(path)).read_text(errors="replace")
    except OSError:
        return []
    text = re.sub(r"\$\{(\w+)\??\}", lambda found: os.environ.get(found[1], ""), text)
    pairs = re.findall(r"(?m)^[ \t]*([^\s;#=]+)[ \t]*=[ \t]*(.*?)[ \t]*(?:[ \t][;#].*)?\r?$", text)
    return [(key, value.strip("\"'")) for key, value in pairs]


def _npm_key(name: str) -> str:
    return name if name.startswith("//") else name.lower().replace("_", "-")


def _npm_scopes(settings: Mapping[str, str]) -> dict[str, str]:
    return {key.rpartition(":")[0]: text for key, text in settings.items() if re.fullmatch(r"(@.+:)?registry", key)}


def _npm_logins(settings: Mapping[str, str]) -> dict[str, str]:
    logins = {}
    for key, value in settings.items():
        address, _, field = key.rpartition(":")
        if not address.startswith("//"):
            continue
        if field == "_authToken":
            logins[_without_scheme(address)] = f"Bearer {value}"
        elif field == "_auth":
            logins.setdefault(_without_scheme(address), f"Basic {value}")
        elif field == "_password":
            with contextlib.suppress(ValueError):
                login = _basic(settings.get(f"{address}:username", ""), base64.b64decode(value).decode())
                logins.setdefault(_without_scheme(address), login)
    return logins


def _without_scheme(address: str) -> str:
    return f"//{address.partition('//')[2].rstrip('/')}/"


def _basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
