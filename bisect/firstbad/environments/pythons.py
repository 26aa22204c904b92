"""Which Python a candidate runs on."""

import contextlib
import json
import os
import platform
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import BadInput, MachineFault
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Python

OLDEST_MINOR = 8
"""The code injected into a probe needs Python 3.8."""


OWN = Python(platform.python_version(), os.path.realpath(sys.executable))


def minor_of_day(day: datetime) -> int:
    """Return the newest Python that a release of that day can have been tested on.

    Since 3.8 in 2019, one comes out each October; packages take until the new year to catch up.
    """
    return max(OLDEST_MINOR, day.year - 2012)


class Pythons:
    def __init__(self, uv: Uv, requested: str | None) -> None:
        self._uv = uv
        self._lock = threading.RLock()
        self._installed: list[Python] | None = None
        self._not_fetched: set[int] = set()
        self.fixed = self._requested(requested) if requested else None

    def choices(
        self, script: str, releases: Sequence[Candidate], near: int = OWN.minor, fetch: bool = True
    ) -> Iterator[Python]:
        """List the Pythons that the script and all the releases admit, the best first.

        Best is one that they have wheels for, then the nearest to `near`. Only where none is
        installed is one fetched.
        """
        admitted = SpecifierSet(",".join([script, *(c.requires_python for c in releases)]))

        def admits(python: Python) -> bool:
            return admitted.contains(python.version.rstrip("+"), prereleases=True)

        def distance(minor: int) -> tuple[int, int, int]:
            lacking = sum(bool(c.wheel_pythons) and not c.has_wheel_for(minor) for c in releases)
            return lacking, abs(minor - near), minor

        if self.fixed:
            yield from filter(admits, [self.fixed])
            return
        # The usual case needs no look at what else is installed.
        first = [OWN] if admits(OWN) and distance(OWN.minor)[:2] == (0, 0) else []
        yield from first
        by_minor = {python.minor: python for python in filter(admits, self._all())}
        ordered = [by_minor[minor] for minor in sorted(by_minor, key=distance)]
        yield from (python for python in ordered if python not in first)
        if fetch and not ordered:
            possible = range(OLDEST_MINOR, OWN.minor + 8)
            minors = [minor for minor in possible if admits(Python(f"3.{minor}.99", ""))]
            for minor in sorted(minors, key=distance)[:1]:
                yield from filter(admits, self._fetch(minor))

    def of_day(self, script: str, candidate: Candidate) -> Python | None:
        """Find an older Python for a release that came before the one it has just failed on."""
        if self.fixed or not candidate.date:
            return None
        near = minor_of_day(candidate.date)
        allowed = SpecifierSet(f"{script},{candidate.requires_python}").contains(f"3.{near}.99")
        if allowed and near < OWN.minor and all(python.minor > near for python in self._all()):
            self._fetch(near)
        return next(self.choices(script, [candidate], near), None)

    def _all(self) -> list[Python]:
        """List them oldest first, and firstbad's own last, so that it stands for its minor."""
        with self._lock:
            if self._installed is None:
                found = [p for p in (*self._from_uv(), *_from_pyenv()) if p.minor >= OLDEST_MINOR]
                self._installed = [*sorted(found, key=lambda p: Version(p.version)), OWN]
            return self._installed

    def _from_uv(self) -> Iterator[Python]:
        # pyenv's shims are slow to ask, and answer for one version only.
        path = os.pathsep.join(p for p in os.get_exec_path() if not p.endswith("/shims"))
        arguments = ("python", "list", "--only-installed", "--output-format=json")
        for entry in json.loads(self._uv.run(*arguments, variables={"PATH": path})):
            plain = entry["implementation"] == "cpython" and entry["variant"] == "default"
            if plain and re.fullmatch(r"3\.\d+\.\d+", entry["version"]):
                yield Python(entry["version"], os.path.realpath(entry["path"]))

    def _fetch(self, minor: int) -> list[Python]:
        setting = self._uv.indexes.settings.get("python-downloads")
        refused = os.environ.get("UV_PYTHON_DOWNLOADS", setting) in ("never", "manual", "false")
        with self._lock:
            if not refused and minor not in self._not_fetched:
                self._not_fetched.add(minor)
                with contextlib.suppress(MachineFault, Unbuildable):
                    once = {"UV_HTTP_RETRIES": "0"}
                    self._uv.run("python", "install", "--no-bin", f"3.{minor}", variables=once)
                    self._installed = None
            return [python for python in self._all() if python.minor == minor][-1:]

    def _requested(self, request: str) -> Python:
        if number := re.fullmatch(r"(?:c?python-?)?(3\.(\d+)(\.\d+)?)", request):
            if int(number[2]) < OLDEST_MINOR:
                raise BadInput(f"--python: probes need Python 3.{OLDEST_MINOR} or later.")

            def named(pythons: list[Python]) -> list[Python]:
                return [p for p in pythons if f"{p.version}.".startswith(f"{number[1]}.")]

            found = named([OWN]) or named(self._all()) or named(self._fetch(int(number[2])))
            if not found:
                have = ", ".join(dict.fromkeys(python.version for python in self._all()))
                raise BadInput(
                    f"--python: {request} is not installed and uv cannot fetch it. Found: {have}."
                )
            return found[-1]
        program = shutil.which(os.path.expanduser(request))
        ask = "import sys; print(*sys.version_info[:3], sep='.'); print(sys.executable)"
        run = self._uv.children.run
        said = run([program, "-I", "-c", ask]).stdout.splitlines() if program else []
        if len(said) != 2 or not re.fullmatch(r"3\.([89]|\d\d)\.\d+", said[0]):
            raise BadInput(f"--python: {request} is neither a version nor a Python 3.8 or later.")
        return Python(said[0], os.path.realpath(said[1]))


def _from_pyenv() -> Iterator[Python]:
    root = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    for path in root.glob("versions/3.*/bin/python"):
        if re.fullmatch(r"3\.\d+\.\d+", version := path.parent.parent.name):
            yield Python(version, os.path.realpath(path))
