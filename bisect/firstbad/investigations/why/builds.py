"""Explain an environment that cannot be built: by a build tool, or by the package itself."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from firstbad.environments.listing.versions import find, new_lines
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.source import builds as source_builds
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.axis import span_of
from firstbad.investigations.core.planner import pinning
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.circumstances import Place
from firstbad.investigations.mixtures.sides import probe_side
from firstbad.model.answers.bisection import Status
from firstbad.model.answers.culprits import Culprit, Cure, Explanation
from firstbad.model.basics.text import one_line
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Python
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.oracles.fingerprint import steady
from firstbad.search.back import next_back
from firstbad.search.boundary import next_step
from firstbad.search.steps import Mark, Try, where

_FAILED = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==(\S+)`:? ?(.*)")
_ERROR = re.compile(r"^\s*(\S*(?:Error|error)\b:? (?!Failed to build).*)", re.MULTILINE)
_MOST_TOOLS = 3


def failed_build(probe: Probe) -> tuple[str, str, str] | None:
    """Return the package that kept an environment from being built, its version and the error."""
    found = probe.outcome is Outcome.UNBUILDABLE and _FAILED.search(probe.error or "")
    return (name_of(found[1]), found[2], found[3]) if found else None


def explain_build(session: Session, place: Place, bad: Probe) -> Explanation:
    name, version, error = failed_build(bad) or ("", "", "")
    side = place.side
    near = side.python_minor or side.near or OWN.minor
    python = next(session.resolver.pythons.choices(session.repro.requires_python, [], near), OWN)
    release = find(session.tools.releases.of(name, version), version, name)
    builds = _Builds(session, place, python, release, error)
    what = f"{name} {version} does not build on Python 3.{python.minor}"
    session.notice(f"{what}: {one_line(error)}")
    result = Explanation(session.repro.name, Status.UNTESTABLE, "", bad=bad)
    result = replace(result, shows=f"{place.words}, on Python 3.{python.minor}")
    if found := next(builds.culprits(), None):
        culprit, cures = found
        message = f"{what}. {culprit.message}"
        session.notice(f"Found: {message}")
        result = replace(result, status=culprit.status, culprits=(culprit,), cures=cures)
    else:
        message = f"{what}, and no older build tool or release mends that: {one_line(error, 400)}"
    return replace(result, message=message, cures=(*builds.upgrade(), *result.cures))


@dataclass(frozen=True)
class _Builds:
    session: Session
    place: Place
    python: Python
    release: Candidate
    error: str

    def culprits(self) -> Iterator[tuple[Culprit, tuple[Cure, ...]]]:
        """Try the build's tools, those that the error names first, and then the package."""
        name = self.release.package
        for tool, version in self._tools()[:_MOST_TOOLS]:
            yield from self._search(tool, version, "build", self._with_tool, f", in {name}'s build")
        yield from self._search(name, self.release.version, "pin", self._in_its_place, "")

    def upgrade(self) -> Iterator[Cure]:
        """Try the first later release that has a wheel for this Python."""
        known, (at,) = self.session.releases_with(self.release.package, self.release.version)
        later = (one for one in known[at + 1 :] if not one.yanked)
        first = next((one for one in later if one.has_wheel_for(self.python.minor)), None)
        if first and self._in_its_place(first).outcome is Outcome.PASS:
            yield Cure("upgrade", first.package, first.version, f"{first.package}=={first.version}")

    def _tools(self) -> list[tuple[str, str]]:
        try:
            wanted = source_builds.build_requirements(self.release, self.session.tools.wheels)
            request = Request(tuple(wanted), self.python, self.place.side.cutoff)
            versions = self.session.resolver.lock(request, self.release).versions if wanted else {}
        except (Unbuildable, ValueError):
            return []
        declared, words = [*map(name_of, wanted)], self.error.lower().replace("_", "-")
        return sorted(
            versions.items(), key=lambda one: (one[0] not in words, one[0] not in declared)
        )

    def _search(
        self,
        package: str,
        version: str,
        kind: str,
        probe: Callable[[Candidate], Probe],
        where_: str,
    ) -> Iterator[tuple[Culprit, tuple[Cure, ...]]]:
        """Stride back through a package's releases until the build works, and then bisect."""
        known, (last,) = self.session.releases_with(package, version)
        if not (releases := known[: last + 1]):
            return
        self.session.notice(f"Does an older {package} do?")
        probes: dict[int, Probe] = {}
        seen = {len(releases) - 1: Mark.BAD}

        def take(at: int) -> None:
            probes[at] = probe(releases[at])
            seen[at] = self._mark(probes[at])

        stops = {start - 1 for start in new_lines(releases)}
        while (at := next_back(len(releases), stops, seen)) is not None:
            take(at)
        if not where(seen, Mark.GOOD):
            return
        while isinstance(step := next_step(span_of(releases, good_given=False), seen), Try):
            take(step.positions[0])
        assert step.last_good is not None
        good, candidates = (
            releases[step.last_good].version,
            [releases[p].version for p in step.candidates],
        )
        first = candidates[0] if step.status is Status.FOUND else None
        message = f"{package} {first} is the first bad one{where_}."
        if not first:
            message = f"{package} {good} is the last good one{where_}; up to {candidates[-1]} fail."
        passes = probes[step.last_good].outcome is Outcome.PASS
        cures = (Cure(kind, package, good, f"{package}=={good}"),) if passes else ()
        if not passes:
            message += f" Once built, it fails: {one_line(probes[step.last_good].error)}"
        yield Culprit(package, good, first, step.status, message, tuple(candidates)), cures

    def _mark(self, probe: Probe) -> Mark:
        if probe.locked:
            return Mark.GOOD
        is_alike = steady(self.error) in steady(probe.error or "")
        return Mark.BAD if is_alike else Mark.UNTESTABLE

    def _with_tool(self, tool: Candidate) -> Probe:
        try:
            pins = [f"{tool.package}=={tool.version}"]
            wheel = source_builds.build(self.release, self.python, pins, self.session.tools.wheels)
        except Unbuildable as failure:
            said = _ERROR.findall(failure.output)[-1:] or [str(failure)]
            return self.session.prober.unbuildable(tool, Role.SEARCH, said[0])
        return self._in_its_place(wheel, f"{tool.package} {tool.version}")

    def _in_its_place(self, other: Candidate, label: str = "") -> Probe:
        """Probe the user's environment with another release, or a wheel, for the one that fails."""
        side = self.place.side
        side = replace(side, requirements=pinning(side.requirements, other), differs=[])
        label = label or f"{other.package} {other.version}"
        return probe_side(
            self.session, replace(side, python_minor=self.python.minor), f"with {label}"
        )
