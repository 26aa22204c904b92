"""A private index beside the lab's, and the ways in which a project may name it."""

import json
import os

import tomli_w

from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.wiring import wired
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import DAY, Request
from firstbad.investigations.core.planner import pinning
from support.index import Index
from support.suites import project, write

PROJECT = '[project]\nname = "app"\nversion = "1"\n'


class Two:
    """The lab's index is the default one, named where that has the lowest priority."""

    def __init__(self, lab, monkeypatch):
        self.lab, self.public, self.private = lab, lab.index, Index()
        self.setenv = monkeypatch.setenv
        for name in [name for name in os.environ if name.startswith(("PIP_", "POETRY_"))]:
            monkeypatch.delenv(name)
        monkeypatch.delenv("VIRTUAL_ENV", raising=False)
        self.setenv("PIP_CONFIG_FILE", os.devnull)
        self.write({"system/uv/uv.toml": f'index-url = "{self.public.url}"', "t.py": "import lib"})
        self.options = {"home": lab.home, "cache": lab.cache}

    def write(self, files):
        write(self.lab.folder, files)

    def resolve(self, version="1", package="lib", **options):
        """Map each package of a release's lock to its version and where it is from."""
        options = self.options | {"command": "python t.py", "package": package} | options
        with wired("run", options) as parts:
            session = parts.session(load_repro(None, options))
            release = next(one for one in parts.releases.of(package) if one.version == version)
            wanted = pinning(session.repro.dependencies, release)
            request = Request(wanted, OWN, release.date and release.date + DAY)
            lock = session.resolver.lock(request, release)
        return {pin.name: f"{pin.version} {self.origin(pin)}" for pin in lock.pins}

    def origin(self, pin):
        for word, index in (("public", self.public), ("private", self.private)):
            if any(one in path for one in pin.hashes for path in index.files):
                return word
        return "local"

    def files_of(self, name, version):
        listed = self.private.projects[name].values()
        return [
            (self.private.url.removesuffix("/simple") + one["url"], one["hashes"]["sha256"])
            for one in listed
            if f"-{version}-" in one["filename"]
        ]

    def declare(self, way, name="corp", version="1"):
        """Have the project take a package from the private index. Returns further options."""
        url = self.private.url
        index = f'[[tool.uv.index]]\nname = "inner"\nurl = "{url}"\n'
        pinned = f'{index}explicit = true\n[tool.uv.sources]\n{name} = {{ index = "inner" }}\n'
        poetry = f'[[tool.poetry.source]]\nname = "inner"\nurl = "{url}"\npriority = "%s"\n'
        of_poetry = f'[tool.poetry.dependencies]\n{name} = {{ version = "*", source = "inner" }}'
        declared = {
            "uv's index": {"pyproject.toml": PROJECT + index},
            "uv's source": {"pyproject.toml": PROJECT + pinned},
            "a member's source": {
                "pyproject.toml": f'{PROJECT}[tool.uv.workspace]\nmembers = ["m"]',
                "m/pyproject.toml": PROJECT.replace("app", "m") + pinned,
            },
            "a header's index": {"t.py": header(index) + "import lib"},
            "a header's source": {"t.py": header(pinned) + "import lib"},
            "Poetry's explicit": {"pyproject.toml": poetry % "explicit" + of_poetry},
            "Poetry's supplemental": {"pyproject.toml": poetry % "supplemental"},
            "pip.conf": {"pip.conf": f"[install]\nextra_index_url =\n  {url}"},
        }
        if way in declared:
            self.write(declared[way])
            if way == "pip.conf":
                self.setenv("PIP_CONFIG_FILE", "pip.conf")
            return {}
        if way == "PIP_EXTRA_INDEX_URL":
            self.setenv(way, url)
            return {}
        self.write({way: self.listing(way, name, version)})
        return {"requirements": [way]}

    def listing(self, kind, name, version):
        """A lock or a list with one private package."""
        url, ((file, sha),) = self.private.url, self.files_of(name, version)
        package = {"name": name, "version": version}
        if kind.endswith(".txt"):
            return f"--extra-index-url {url}\n{name}=={version}"
        if kind == "Pipfile.lock":
            sources = [{"name": "pub", "url": self.public.url}, {"name": "in", "url": url}]
            about = {"version": f"=={version}", "index": "in"}
            return json.dumps({"_meta": {"sources": sources}, "default": {name: about}})
        if kind == "poetry.lock":
            source = {"type": "legacy", "url": url, "reference": "inner"}
            return tomli_w.dumps({"package": [package | {"source": source}], "metadata": {}})
        if kind == "uv.lock":
            root = {"name": "app", "version": "1", "source": {"virtual": "."}}
            package |= {"source": {"registry": url}, "wheels": [{"url": file}]}
            packages = [root | {"dependencies": [{"name": name}]}, package]
            return tomli_w.dumps({"version": 1, "requires-python": ">=3.8", "package": packages})
        package |= {"wheels": [{"url": file, "hashes": {"sha256": sha}}]}
        package |= {"index": url} if kind == "pylock.toml" else {}
        return tomli_w.dumps({"lock-version": "1.0", "created-by": "uv", "packages": [package]})

    def member(self, name, code="", requires=()):
        """Make a workspace, with a member that builds without an index."""
        files = project(self.lab, name, code, requires)
        files["pyproject.toml"] += PROJECT.replace("app", name)
        self.write({f"packages/{name}/{path}": text for path, text in files.items()})
        self.write({"pyproject.toml": f'{PROJECT}[tool.uv.workspace]\nmembers = ["packages/*"]'})


SETTINGS = (
    "uv's index", "uv's source", "a member's source", "a header's index", "a header's source",
    "Poetry's explicit", "Poetry's supplemental", "pip.conf", "PIP_EXTRA_INDEX_URL",
)  # fmt: skip
LISTS = ("uv.lock", "poetry.lock", "Pipfile.lock", "pylock.toml", "pylock.bare.toml", "r.txt")


def header(table):
    return "".join(f"# {line}\n" for line in ["/// script", *table.splitlines(), "///"])
