"""Rebuild a reporter's environment from the versions that a report states."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.commands.inputs.posted.report import Report
from firstbad.commands.parts.stated_releases import nearest, strides_after
from firstbad.commands.parts.wiring import Parts
from firstbad.environments.pythons import OWN, minor_of_day
from firstbad.environments.resolving.resolve import version_of
from firstbad.environments.resolving.wheels_only import ONLY_WHEELS
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.planner import day_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.circumstances import UNDER_TORCH, Known, Place, spelled_day
from firstbad.investigations.mixtures.sides import Side, lock_of
from firstbad.model.basics.dates import end_of
from firstbad.model.basics.text import one_line
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import name_of

End = Candidate | Place | None
_MOST_TRIES = 20


@dataclass
class ReportedEnds:
    parts: Parts
    report: Report
    session: Session
    """It loses the packages that are only likely, if they cannot be had."""
    lock: Lock | None = None
    """That of the first place to be tried."""
    pins: dict[str, Candidate] = field(default_factory=dict)
    _dropped: set[str] = field(default_factory=set)

    def known(self, good: End, bad: End) -> Known:
        """`good` and `bad` are the user's ends, which overrule the report's."""
        stated, as_of = self.report.stated, self.parts.settings.as_of
        self._check_the_index()
        package = self.session.repro.package or ""
        is_ours = package in self.session.repro.packages and package == stated.package
        own = [one for one in self.session.repro.dependencies if name_of(one) == package]
        version = next(map(version_of, own), None) if package in self._users_own() else stated.bad
        if not bad and version and is_ours:
            bad = self._release(package, version)
        if not good and stated.good and is_ours:
            good = self._release(package, stated.good)
            if isinstance(bad, Candidate) and Version(good.version) >= Version(bad.version):
                good = None
        if isinstance(bad, Place):
            places = [bad]
            self.lock = self._settled(bad.side)
        elif isinstance(good, Candidate) and not (bad or as_of or package in self._users_own()):
            places = self._after(good)
        else:
            places = [self._rebuilt(bad)]
        return Known(places[0].side.cutoff, True, good, bad, reported=tuple(places))

    def _after(self, good: Candidate) -> list[Place]:
        releases = self.parts.releases.of(good.package)
        later = strides_after(releases, good, self.parts.settings.pre)
        today = end_of("today", "")
        first = self._rebuilt(later[0] if later else None, None if later else today)
        # What the report states of the others may not go with a much later release.
        others = tuple(one for one in first.side.requirements if name_of(one) != good.package)
        places = [first]
        for release in later[1:]:
            day = max(first.side.cutoff, day_of(release) or today)
            places.append(self._place([release], day, others))
        return [*places, self._place([], today)] if later else places

    def _rebuilt(self, release: Candidate | None, day: datetime | None = None) -> Place:
        """Pin what the report states, and then whatever else of that comes to be installed."""
        self.pins = {release.package: release} if release else {}
        self._pin(self.session.repro.packages)
        for _ in range(_MOST_TRIES):
            dates = filter(None, map(day_of, self.pins.values()))
            posted = end_of(self.report.stated.day or "today", "")
            own = day or self.parts.settings.as_of or max(dates, default=posted)
            place = self._place(self.pins.values(), own)
            try:
                self.lock = lock_of(self.session, place.side)
            except Unbuildable as failure:
                self.lock = None
                if not self._give_way(str(failure), release):
                    break
            else:
                if not self._pin(self.lock.versions):
                    break
        return place

    def _settled(self, side: Side) -> Lock | None:
        while True:
            try:
                return lock_of(self.session, side)
            except Unbuildable as failure:
                if not self._give_way(str(failure), None):
                    return None

    def _place(
        self, pins: Iterable[Candidate], day: datetime, optional: tuple[str, ...] = ()
    ) -> Place:
        repro, pins = self.session.repro, [*pins]
        lines = [f"{one.package}=={one.version}" for one in pins]
        lines += [one for one in repro.hold if name_of(one) not in map(name_of, lines)]
        near = self.report.stated.python_minor or min(OWN.minor, minor_of_day(day))
        side = Side(tuple(lines), day, near=near, optional=optional, is_partial=not lines)
        own = [f"{one.package} {one.version} and " for one in pins if one.package == repro.package]
        stated = "the report's versions, and " if len(pins) > len(own) else ""
        named = "".join(own).replace(" and ", ", ") + stated if stated else "".join(own)
        return Place(f"{named}the {'other ' * bool(pins)}packages as of {spelled_day(day)}", side)

    def _pin(self, names: Iterable[str]) -> bool:
        """Say whether there was any to pin."""
        repro, versions = self.session.repro, self.report.stated.versions
        settled = {*self.pins, *self._dropped, *self._users_own(), *map(name_of, repro.hold)}
        if repro.package == self.report.stated.package:
            settled.add(repro.package or "")  # its version is an end
        new = [n for n in names if n in versions and n not in settled and not UNDER_TORCH.match(n)]
        self.pins |= {name: self._release(name, versions[name]) for name in new}
        return bool(new)

    def _users_own(self) -> set[str]:
        """Name the packages whose versions the user has chosen."""
        wanted = map(Requirement, self.session.repro.dependencies)
        return {name_of(one.name) for one in wanted if one.specifier or one.url}

    def _release(self, name: str, version: str) -> Candidate:
        release = nearest(self.parts.releases.of(name), version)
        if Version(Version(release.version).public) != Version(version):
            self.parts.warnings.add(
                f"The index has no {name} {version}; {release.version} stands in for it."
            )
        return release

    def _give_way(self, reason: str, end: Candidate | None) -> bool:
        """Drop a pin or a likely package that stands in the way, the least needed first."""
        repro = self.session.repro
        named = [*dict.fromkeys(map(name_of, re.findall(r"[A-Za-z][\w.-]*\w", reason)))]
        pinned = [name for name in named if name in self.pins and self.pins[name] != end]
        pinned.sort(key=lambda name: name in repro.packages)
        likely = [name for name in named if name in self.report.likely and name in repro.packages]
        lacks_a_wheel = ONLY_WHEELS in reason
        if pinned and (not lacks_a_wheel or pinned[0] == named[0] or not likely):
            pin = self.pins.pop(pinned[0])
            self._dropped.add(pin.package)
            said = f"The report's {pin.package} {pin.version} is not kept"
            self.parts.warnings.add(f"{said}: {one_line(reason, 300)}")
        elif likely and not (end and likely[0] == end.package):
            self._leave_out(likely[0], one_line(reason, 300))
        elif lacks_a_wheel:
            raise BadInput(one_line(reason, 1000))
        else:
            return False
        return True

    def _check_the_index(self) -> None:
        for name in self.session.repro.packages:
            if name in (self.session.repro.trusted or ()) or name in self._users_own():
                continue
            try:
                self.parts.releases.of(name)
            except BadInput:
                if name not in self.report.likely:
                    raise BadInput(
                        f"The program of {self.report.name} needs {name}, which is neither on the "
                        "index nor in the current folder. Put its files here, or name its package "
                        "with --with."
                    ) from None
                self._leave_out(name, "the index has no such package.")

    def _leave_out(self, name: str, reason: str) -> None:
        repro = self.session.repro
        kept = tuple(one for one in repro.dependencies if name_of(one) != name)
        package = None if name == repro.package else repro.package
        self.session = self.session.fresh(replace(repro, dependencies=kept, package=package))
        self.parts.warnings.add(f"{name} is left out: {reason}")
