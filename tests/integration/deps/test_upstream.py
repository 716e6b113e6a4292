"""The user's registries are found in each tool's configuration, and reached as that tool would reach them."""

import base64
import json
import os
import socket
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest

from dryrig.agents.dependencies.downloads import Package
from dryrig.deps import registries
from dryrig.deps.client import RegistryClient
from dryrig.deps.needs import Needs
from dryrig.deps.registries import Access, python_indexes
from dryrig.deps.upstream import FetchingMirror, Registries
from support import serving, write
from support.registries import wheel

WHEEL, CONTENT = wheel("greet")
FILES = {Package("python", "greet"): WHEEL, Package("npm", "greet"): "greet-1.0.0.tgz"}
PYTHON, NPM = FILES
BASIC = f"Basic {base64.b64encode(b'me:made up').decode()}"


@pytest.fixture
def configure(registry, tmp_path, monkeypatch):
    """Replaces the variables that name the registry. `{url}` and `{host}` in a value stand for it."""
    for name in ("PIP_INDEX_URL", "UV_NO_CONFIG", "npm_config_registry"):
        monkeypatch.delenv(name)
    # If the configuration under test is not read, the fallback is a closed port and not a public registry.
    write(tmp_path / "home", {"pip.conf": "[global]\nindex-url = http://127.0.0.1:9/\n"})
    write(tmp_path / "home", {"global.npmrc": "registry=http://127.0.0.1:9/\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "home/pip.conf"))

    def apply(settings):
        for name, template in settings.items():
            text = template.replace("{url}", registry.url).replace("{host}", registry.url.removeprefix("http://"))
            if "." in name:
                write(tmp_path / "home", {name: text})
            else:
                monkeypatch.setenv(name, text)

    return apply


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "entry/downloads").mkdir(parents=True)
    return FetchingMirror(tmp_path / "entry/downloads", Registries())


@pytest.mark.parametrize(
    ("package", "login", "settings"),
    [
        (PYTHON, BASIC, {"pip.conf": "[install]\nindex-url = http://me:made%20up@{host}/simple"}),
        (
            PYTHON,
            BASIC,
            {"UV_DEFAULT_INDEX": "{url}/simple", ".netrc": 'machine 127.0.0.1 login me password "made up"'},
        ),
        (PYTHON, None, {"PIP_INDEX_URL": "{url}/empty", "PIP_EXTRA_INDEX_URL": "{url}/simple"}),
        (
            PYTHON,
            BASIC,
            {
                ".config/uv/uv.toml": '[[index]]\nname = "our-own"\nurl = "{url}/simple"',
                "UV_INDEX_OUR_OWN_USERNAME": "me",
                "UV_INDEX_OUR_OWN_PASSWORD": "made up",
            },
        ),
        (NPM, "Bearer abc", {".npmrc": "registry={url}/npm\n//{host}/npm/:_authToken=${MY_TOKEN}", "MY_TOKEN": "abc"}),
        (NPM, "Bearer abc", {".bunfig.toml": '[install]\nregistry = { url = "{url}/npm", token = "abc" }'}),
    ],
)
def test_each_tools_configuration_is_read(registry, configure, mirror, package, login, settings):
    registry.login = login
    configure(settings)
    assert mirror.file(package, FILES[package]), mirror.problems


def test_a_scope_has_its_own_registry(registry, configure, mirror):
    registry.add_npm("@our/tool")
    configure({".npmrc": "@our:registry={url}/npm/"})
    assert mirror.file(Package("npm", "@our/tool"), "tool-1.0.0.tgz")
    assert not mirror.page(NPM)


@pytest.mark.parametrize(
    "settings", [{"PIP_INDEX_URL": "file://{dir}"}, {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{dir}/greet"}]
)
def test_a_local_index_is_served(configure, mirror, tmp_path, settings):
    (tmp_path / "index/greet").mkdir(parents=True)
    (tmp_path / "index/greet" / WHEEL).write_bytes(CONTENT)
    configure({name: value.replace("{dir}", str(tmp_path / "index")) for name, value in settings.items()})
    assert mirror.file(PYTHON, WHEEL).read_bytes() == CONTENT


def test_the_default_index_is_the_one_that_pip_names(configure, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    [[index]] = python_indexes().groups
    assert index.startswith("https://")


def test_a_remote_index_cannot_name_a_local_file(registry, mirror, tmp_path):
    (tmp_path / WHEEL).write_text("private")
    registry.answer = lambda *_: (200, {}, f'<a href="{(tmp_path / WHEEL).as_uri()}">x</a>'.encode())
    assert not mirror.file(PYTHON, WHEEL)


def test_a_redirect_to_another_host_carries_no_login(registry, configure, mirror):
    def redirect(request, _):
        return 302, {"Location": registry.url + request.path}, b""

    logins = []
    answer = registry.answer
    registry.answer = lambda request, body: logins.append(request.headers["Authorization"]) or answer(request, body)
    with serving(redirect) as front:
        configure({"PIP_INDEX_URL": front.url.replace("//", "//me:secret@") + "/simple"})
        assert mirror.page(PYTHON)
    assert logins == [None]


def test_a_login_for_https_is_not_sent_to_a_plain_link(registry):
    access = Access()
    access.add(registry.files_url.replace("http://", "https://me:secret@") + "/simple")
    with RegistryClient(access).get(f"{registry.files_url}/{WHEEL}"):
        assert registry.file_requests == [(f"/{WHEEL}", None)]


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        (".npmrc", "@our:registry=https://npm.corp.test/", ["@our/tool"]),
        (".npmrc", "registry=https://me:secret@npm.corp.test/", ["@our/tool", "greet"]),
        (".npmrc", "registry={url}/npm/", []),
        ("uv.toml", '[[index]]\nname = "corp"\nurl = "https://python.corp.test/simple"', ["greet"]),
    ],
)
def test_a_default_registry_does_not_stand_in_for_a_private_one(
    registry, configure, tmp_path, monkeypatch, name, text, refused
):
    # The user has configured nothing, and the tools name the test's registry as their default.
    (tmp_path / "home/global.npmrc").unlink()
    monkeypatch.setattr(registries, "_pip_settings", dict)
    monkeypatch.setattr(registries, "_uv_settings", dict)
    monkeypatch.setattr(registries, "_default_index", lambda: f"{registry.url}/simple")
    monkeypatch.setattr(registries, "_ask", lambda *_: json.dumps({"registry": f"{registry.url}/npm/"}))
    registry.add_npm("@our/tool")
    folder = write(tmp_path / "project", {name: text.replace("{url}", registry.url)})
    mirror = FetchingMirror(tmp_path / "downloads", Registries(), Needs(folder, [], is_project=True).own_registries)
    assert [one.name for one in (Package("npm", "@our/tool"), NPM, PYTHON) if not mirror.page(one)] == refused
    assert len(registry.requests) == 3 - len(refused)
    assert all(".corp.test; configure" in problem and "secret" not in problem for problem in mirror.problems.values())


def test_a_proxy_is_used(registry, configure, mirror):
    asked = []
    with serving(lambda request, _: asked.append(request.path) or (404, {}, b"")) as proxy:
        configure({"PIP_INDEX_URL": "{url}/simple", "http_proxy": proxy.url})
        assert not mirror.page(PYTHON)
    assert asked == [f"{registry.url}/simple/greet/"]


def test_a_host_is_looked_up_once_and_each_of_its_addresses_is_tried(registry, configure, mirror, monkeypatch):
    look_up, names = socket.getaddrinfo, []

    def resolver(host, *arguments, **options):
        if host != "registry.test":
            return look_up(host, *arguments, **options)
        names.append(host)
        # Nothing listens at the first address.
        return look_up("::1", *arguments, **options) + look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    configure({"npm_config_registry": registry.url.replace("127.0.0.1", "registry.test") + "/npm"})
    assert mirror.page(NPM), mirror.problems
    assert not mirror.page(Package("npm", "absent"))
    assert len(registry.requests) == 2
    assert names == ["registry.test"]


@pytest.mark.needs("openssl")
@pytest.mark.parametrize("trusts", [True, False])
def test_a_private_authority_is_trusted_only_if_it_is_configured(registry, configure, mirror, tmp_path, trusts):
    options = (
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        ["openssl", "req", *options.split(), "-keyout", "key", "-out", "ca"], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca", "key")
    with serving(registry.answer) as server:
        accept = server.get_request
        server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("", 0))
        index = server.url.replace("http:", "https:") + "/simple"
        configure({"PIP_INDEX_URL": index, "PIP_CERT": str(tmp_path / "ca") if trusts else ""})
        assert bool(mirror.page(PYTHON)) == trusts
    assert trusts or "CERTIFICATE_VERIFY_FAILED" in mirror.problems[PYTHON]


@pytest.mark.parametrize("path", ["/-/whoami", "/greet/-/..%2F..%2Frecord.tgz", "/-/python/../x/", "/.."])
def test_only_a_packages_page_or_file_is_asked_for(registry, mirror, path):
    listener = socket.create_server(("127.0.0.1", 0))
    mirror.serve(listener)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}{path}")
    mirror.close()
    assert not registry.requests
