"""A real package index on loopback that serves tiny generated distributions."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DAY_ZERO = datetime(2024, 1, 1, 12, tzinfo=UTC)


def metadata(name, version, requires=(), python=None):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    lines += [f"Requires-Python: {python}"] if python else []
    return "\n".join(lines) + "\n"


def wheel(name, version, code="", requires=(), python=None, files=None, scripts=None):
    """The file's name and bytes. The package's `__init__.py` holds VERSION and `code`."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    contents = {
        f"{module}/__init__.py": f"VERSION = {version!r}\n{code}\n",
        **(files or {}),
        f"{info}/METADATA": metadata(name, version, requires, python),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if scripts:
        entries = "".join(f"{script} = {target}\n" for script, target in scripts.items())
        contents[f"{info}/entry_points.txt"] = f"[console_scripts]\n{entries}"
    record = ""
    for path, text in contents.items():
        sha = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        record += f"{path},sha256={sha.decode()},{len(text.encode())}\n"
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)
    return f"{module}-{version}-py3-none-any.whl", buffer.getvalue()


def backend(name, version, code="", check=""):
    """The files of a source tree whose own build backend runs `check`, then writes a wheel."""
    filename, data = wheel(name, version, code)
    return {
        "backend.py": (
            "def build_wheel(folder, config_settings=None, metadata_directory=None):\n"
            f"    {check}\n"
            f"    open(folder + '/{filename}', 'wb').write({data!r})\n"
            f"    return '{filename}'\n"
        ),
    }


def sdist(name, version, code="", check="", tools=()):
    contents = backend(name, version, code, check) | {
        "PKG-INFO": metadata(name, version),
        "pyproject.toml": (
            f"[build-system]\nrequires = {list(tools)}\n"
            'build-backend = "backend"\nbackend-path = ["."]\n'
        ),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in contents.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", buffer.getvalue()


def _anchor(file):
    time = f' data-upload-time="{file["upload-time"]}"' if "upload-time" in file else ""
    return f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}"{time}>{file["filename"]}</a>'


class Index:
    def __init__(self):
        self.projects = {}
        self.files = {}
        self.dated = True
        self.html = False
        self.password = None
        self.headers = {}
        self.sabotage = lambda path: None
        """Called for each request; may return an HTTP status to answer with instead."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.handle_error = lambda *_: None  # clients are killed on purpose
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/simple"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def upload(self, name, file, day=0, yanked=False, python=None):
        """`day` counts from DAY_ZERO."""
        filename, data = file
        sha = hashlib.sha256(data).hexdigest()
        self.files[f"/files/{sha}/{filename}"] = data
        self.projects.setdefault(name, {})[filename] = {
            "filename": filename,
            "url": f"/files/{sha}/{filename}",
            "hashes": {"sha256": sha},
            "size": len(data),
            "yanked": yanked,
            "requires-python": python,
            "upload-time": f"{DAY_ZERO + timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}",
        }

    def add(self, name, version, code="", day=0, yanked=False, python=None, **more):
        self.upload(name, wheel(name, version, code, python=python, **more), day, yanked, python)

    def _answer(self, path, authorization):
        if status := self.sabotage(path):
            return status, "text/plain", b""
        path = urlsplit(path).path  # a client that takes this for its proxy sends the whole URL
        secret = base64.b64encode(f"user:{self.password}".encode()).decode()
        if self.password and authorization != f"Basic {secret}":
            return 401, "text/plain", b""
        if path in self.files:
            return 200, "application/octet-stream", self.files[path]
        name = path.strip("/").removeprefix("simple/")
        if name not in self.projects:
            return 404, "text/plain", b""
        files = [
            {key: value for key, value in file.items() if self.dated or key != "upload-time"}
            for file in self.projects[name].values()
        ]
        if self.html:
            return 200, "text/html", "".join(map(_anchor, files)).encode()
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files, "versions": []}
        return 200, "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

    def _handler(self):
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                status, kind, body = index._answer(self.path, self.headers["Authorization"])
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                for name, value in index.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                return body

            def do_GET(self):
                self.wfile.write(self.do_HEAD())

            def do_CONNECT(self):
                index.sabotage(self.path)
                self.send_error(502)

            def log_message(self, *_):
                pass

        return Handler
