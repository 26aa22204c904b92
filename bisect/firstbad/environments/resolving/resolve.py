"""From what a probe asks for to a lock, with everything that is not pinned of its day."""

import contextlib
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from firstbad.environments.resolving import build_tools, wheels_only
from firstbad.environments.resolving.known import KEPT, from_the_known
from firstbad.environments.resolving.unbuilt import described
from firstbad.environments.uv import Cutoffs, Unbuildable, Uv, limits
from firstbad.model.packages.lock import Lock, Pin, Python, pin_of, read_pylock
from firstbad.model.repro import name_of

if TYPE_CHECKING:
    from packaging.pylock import Package

DAY = timedelta(hours=24)
_UNDATED = re.compile(
    r"([\w.-]+?)-\d\S* is missing an upload date"
    r"|([\w.-]+)`?(?:\{.*?\})?(?:[=<>!~]\S+)? has no publish time"
)


@dataclass(frozen=True)
class Request:
    requirements: tuple[str, ...]
    python: Python
    cutoff: datetime | None
    keep: tuple[Pin, ...] = ()
    """Versions to stay at unless a requirement rules them out."""
    torch_backend: str | None = None
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """These stand in for whatever any package requires of theirs."""
    rules: tuple[str, ...] = ()
    """Those of the constraints and overrides that are the project's, which no date may defeat."""
    pending: tuple[str, ...] = ()
    """Packages for which an empty one stands in, to learn whether anything needs them."""


def resolve(request: Request, uv: Uv, warn: Callable[[str], None]) -> Lock:
    if uv.indexes.may_build is None:
        return _Resolution(request, uv, warn).solve()

    def solve(built: Collection[str]) -> Lock:
        return _Resolution(request, uv.using(uv.indexes.building(built)), warn).solve()

    return wheels_only.resolved(solve, uv)


def version_of(requirement: str) -> str | None:
    """Return the one version that it admits, if it names one."""
    clauses = (one for one in Requirement(requirement).specifier if one.operator in ("==", "==="))
    return next((one.version for one in clauses if not one.version.endswith("*")), None)


def is_pin(requirement: str) -> bool:
    return any(clause.operator in ("==", "===") for clause in Requirement(requirement).specifier)


def _after(pin: Pin, cutoff: datetime) -> bool:
    return not pin.visible_from or pin.visible_from > cutoff


@dataclass
class _Resolution:
    """Tries the request, and after each failure loosens the date for as little as it can."""

    request: Request
    uv: Uv
    warn: Callable[[str], None]
    exempt: dict[str, datetime | None] = field(default_factory=dict)
    """Packages with a later cutoff of their own, or with none."""
    constraints: list[str] = field(default_factory=list)
    young_rules: list[str] = field(default_factory=list)
    needs_of_pins: dict[str, datetime | None] | None = None

    def solve(self) -> Lock:
        cutoff = self.request.cutoff
        for pin in self.request.keep:
            if cutoff and _after(pin, cutoff):
                self.exempt[pin.name] = pin.visible_from
        self.exempt |= {name_of(pin): None for pin in self._pins()}
        lock = self._climb()
        # A wheel for this Python may have come years after the source.
        if sum(self._admit_late_wheels(p.name, p.version) for p in lock.pins if not p.has_wheel):
            with contextlib.suppress(Unbuildable):
                return self._climb()
        return lock

    def _climb(self) -> Lock:
        request = self.request
        days = build_tools.ladder(request.cutoff)
        while True:
            tools = dict.fromkeys(build_tools.TOOLS, days[0]) if days[0] != request.cutoff else {}
            try:
                return self._compile(request.requirements, request.cutoff, tools | self.exempt)
            except Unbuildable as failure:
                if self._go_undated(failure.output):
                    continue
                if source := failure.failed_build:
                    if not self._admit_late_wheels(*source):
                        days = days[1:]
                    if not days:
                        raise
                elif not (
                    self._exempt_needs_of_pins(failure.output) or self._exempt_rules(failure.output)
                ):
                    raise

    def _pins(self) -> tuple[str, ...]:
        return tuple(filter(is_pin, self.request.requirements))

    def _admit_late_wheels(self, name: str, version: str) -> bool:
        if not self.request.cutoff or self.exempt.get(name, True) is None or "/" in version:
            return False
        self.exempt[name] = None
        self.constraints.append(f"{name}=={version}")
        return True

    def _go_undated(self, output: str) -> bool:
        named = map("".join, _UNDATED.findall(output))
        names = {name for name in map(name_of, named) if self.exempt.get(name, True) is not None}
        for name in sorted(names):
            self.warn(f"The index has no upload times for {name}, so it is resolved undated.")
            self.exempt[name] = None
        return bool(names)

    def _exempt_rules(self, output: str) -> bool:
        """Treat as a pin each rule of the project's that admits only younger releases."""
        missed = set(
            map(name_of, re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", output))
        )
        missed -= {name for name, day in self.exempt.items() if day is None}
        young = [rule for rule in self.request.rules if name_of(rule) in missed]
        self.exempt |= dict.fromkeys(map(name_of, young))
        self.young_rules += young
        self.needs_of_pins = None
        return bool(young)

    def _exempt_needs_of_pins(self, output: str) -> bool:
        """Admit the younger packages that a pin younger than the cutoff needs, such as its NCCL.

        Those come from the pin's day, and only the ones that uv could not do without.
        """
        if self.needs_of_pins is None:
            self.needs_of_pins = {}
            with contextlib.suppress(Unbuildable):
                self.needs_of_pins = self._younger_needs()
        waiting = {n: day for n, day in self.needs_of_pins.items() if n not in self.exempt}
        missed = re.findall(r"`([\w.-]+)` was filtered by `exclude-newer`", output)
        self.exempt |= {name: waiting[name] for name in missed if name in waiting} or waiting
        return bool(waiting)

    def _younger_needs(self) -> dict[str, datetime | None]:
        cutoff = self.request.cutoff
        direct = tuple(r for r in self.request.requirements if Requirement(r).url)
        pins = (*self._pins(), *direct, *self.young_rules)
        if not cutoff or not pins:
            return {}
        uploads = [pin.visible_from for pin in self._compile(pins, None, {}, "--no-deps").pins]
        dated = [upload for upload in uploads if upload]
        if len(dated) == len(uploads) and max(dated) < cutoff:
            return {}
        day = max(dated) + DAY if len(dated) == len(uploads) else None
        undated = {name: None for name, own in self.exempt.items() if own is None}
        needed = self._compile(pins, day, undated).pins
        return {pin.name: day for pin in needed if _after(pin, cutoff)}

    def _compile(
        self, requirements: tuple[str, ...], cutoff: datetime | None, exempt: Cutoffs, *flags: str
    ) -> Lock:
        request = self.request
        flags = (*flags, *limits(cutoff, exempt, request.torch_backend))
        routed = {route.package for route in self.uv.indexes.routes}
        if "--no-deps" in flags:
            routed &= set(map(name_of, requirements))
        # uv drops a package's index along with the requirements that an override replaces.
        # So such a package is resolved by itself, and overridden by the file that this finds.
        lost = tuple(line for line in request.overrides if name_of(line) in routed)
        overrides = [line for line in request.overrides if line not in lost]
        apart: dict[str, Pin] = {}
        if lost:
            alone = (*(one for one in flags if one != "--no-deps"), "--no-deps")
            pylock = read_pylock(self._pylock(lost, (), set(map(name_of, lost)), alone))
            urls = {str(one.name): _first_file(one) for one in pylock.packages}
            apart = {one.name: pin_of(one) for one in pylock.packages}
            overrides += [
                at_url(line, urls[name_of(line)]) for line in lost if name_of(line) in urls
            ]

        def locked(lines: Sequence[str], *more: str) -> Lock:
            text = self._pylock(lines, overrides, routed, (*flags, *more))
            return Lock.parse(text, request.python, request.cutoff, request.torch_backend)

        may_be_known = request.keep and not (routed or "--no-deps" in flags)
        pinned = {name_of(one): version for one in requirements if (version := version_of(one))}
        lock = may_be_known and from_the_known(requirements, pinned, request.keep, locked, self.uv)
        if not lock:
            lock = locked(requirements)
            self.uv.confirmed.update(lock.pins)
        return replace(lock, pins=tuple(apart.get(pin.name, pin) for pin in lock.pins))

    def _pylock(
        self,
        requirements: Sequence[str],
        overrides: Sequence[str],
        routed: Collection[str],
        flags: Sequence[str],
    ) -> str:
        request, indexes = self.request, self.uv.indexes
        # uv prefers the versions that it finds in its output file.
        kept = "".join(
            f'[[packages]]\nname = "{pin.name}"\nversion = "{pin.version}"\n'
            for pin in request.keep
        )
        header = 'lock-version = "1.0"\ncreated-by = "firstbad"\n'
        constraints = [*request.constraints, *self.constraints]
        overrides = [line for line in overrides if name_of(line) not in request.pending]
        overrides += [f"{name} @ ./pending/{name}" for name in request.pending]
        asked = {name_of(line) for line in requirements if version_of(line)}
        files = {
            "uv.toml": described(indexes, (*overrides, *requirements)).as_toml(without=()),
            "wanted.in": "\n".join(requirements),
            "constraints.txt": "\n".join(
                c for c in constraints if name_of(c) not in request.pending
            ),
            KEPT: "\n".join(pin.name for pin in request.keep if pin.name not in asked),
            "pylock.toml": header + (kept or "packages = []"),
        }
        for name in request.pending:
            files[f"pending/{name}/pyproject.toml"] = f'[project]\nname = "{name}"\nversion = "0"'
        command = ["pip", "compile", "wanted.in"]
        if routed:
            files["pyproject.toml"] = indexes.as_project(routed)
            command.append("pyproject.toml")
        if overrides:
            files["overrides.txt"] = "\n".join(overrides)
            command.append("--overrides=overrides.txt")
        command += ["-c", "constraints.txt", "-o", "pylock.toml", "--no-header"]
        return self.uv.run(*command, "--python", request.python.path, *flags, files=files)


def at_url(requirement: str, url: str) -> str:
    """Put a URL in the place of a requirement's versions."""
    wanted = Requirement(requirement)
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    return f"{wanted.name}{extras} @ {url}" + (f" ; {wanted.marker}" if wanted.marker else "")


def _first_file(package: "Package") -> str:
    file = next(iter(package.wheels or ()), package.sdist)
    assert file
    return file.url or Path(file.path or "").absolute().as_uri()
