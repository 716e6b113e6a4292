"""A Python index and an npm registry on loopback, with packages that are built on the spot."""

import base64
import contextlib
import hashlib
import io
import json
import os
import tarfile
import zipfile
from urllib.parse import unquote

from support import serving


def wheel(name, version="1.0", code=None, requires=(), script=None):
    """The file name and content of a wheel with one module. By default that has VALUE = "NAME VERSION"."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{module}.py": code or f'VALUE = "{name} {version}"\ndef main():\n    print(VALUE)\n',
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {one}\n" for one in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script or name} = {module}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    return f"{module}-{version}-py3-none-any.whl", zipped(files)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


class Registry:
    """Serves /simple/ and /npm/. The files are on a second port, as a public index has them on a second host."""

    def __init__(self):
        self.wheels, self.manifests, self.files = {}, {}, {}
        self.requests, self.file_requests = [], []
        self.login = None

    def add_wheel(self, file, content):
        name = file.partition("-")[0].replace("_", "-").lower()
        self.wheels.setdefault(name, []).append(file)
        self.files[file] = content

    def add_python(self, name, version="1.0", **options):
        self.add_wheel(*wheel(name, version, **options))

    def add_npm(self, name, version="1.0.0", files=None, **fields):
        """By default the package exports "NAME VERSION", and has a program that prints that."""
        program = name.rpartition("/")[2]
        manifest = {"name": name, "version": version, "bin": {program: "cli.js"}, **fields}
        files = {
            "package.json": json.dumps(manifest),
            "index.js": f'module.exports = "{name} {version}";',
            "cli.js": '#!/usr/bin/env node\nconsole.log(require("./index.js"));',
            **(files or {}),
        }
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz", compresslevel=0) as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                data = text if isinstance(text, bytes) else text.encode()
                member.size, member.mode = len(data), 0o755
                archive.addfile(member, io.BytesIO(data))
        file = f"{program}-{version}.tgz"
        self.files[file] = content.getvalue()
        integrity = base64.b64encode(hashlib.sha512(content.getvalue()).digest()).decode()
        dist = {"tarball": f"{self.files_url}/{file}", "integrity": f"sha512-{integrity}"}
        self.manifests.setdefault(name, {})[version] = manifest | {"dist": dist}

    def answer(self, request, _body):
        self.requests.append((request.command, request.path))
        if self.login and request.headers.get("Authorization") != self.login:
            return 401, {}, b""
        kind, _, name = unquote(request.path).strip("/").partition("/")
        if kind == "simple" and name in self.wheels:
            links = (
                f'<a href="{self.files_url}/{file}#sha256={hashlib.sha256(self.files[file]).hexdigest()}">{file}</a>'
                for file in self.wheels[name]
            )
            return 200, {"Content-Type": "text/html"}, "\n".join(links).encode()
        if kind == "npm" and (versions := self.manifests.get(name)):
            page = {"name": name, "versions": versions, "dist-tags": {"latest": list(versions)[-1]}}
            return 200, {"Content-Type": "application/json"}, json.dumps(page).encode()
        return 404, {}, b""

    def send_file(self, request, _body):
        self.file_requests.append((request.path, request.headers.get("Authorization")))
        content = self.files.get(unquote(request.path[1:]))
        return (200, {}, content) if content else (404, {}, b"")


@contextlib.contextmanager
def running_registry():
    registry = Registry()
    with (
        serving(lambda *call: registry.answer(*call)) as pages,
        serving(lambda *call: registry.send_file(*call)) as files,
    ):
        files.RequestHandlerClass.do_HEAD = lambda request: request.send_error(405)
        registry.url, registry.files_url = pages.url, files.url
        yield registry


def use_only(registry, home, monkeypatch):
    """Make this registry the only one that the user has configured, with an empty home and cache."""
    for name in list(os.environ):
        if name.lower().startswith(("pip_", "uv_", "npm_", "bun_", "xdg_")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    home.mkdir(exist_ok=True)
    variables = {
        "HOME": home,
        "DRYRIG_CACHE_DIR": home / "cache",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{registry.url}/simple",
        "UV_NO_CONFIG": "1",
        "npm_config_globalconfig": home / "global.npmrc",
        "npm_config_registry": f"{registry.url}/npm/",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
