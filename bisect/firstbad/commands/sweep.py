"""`sweep`: every release that matches, and the affected ranges."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

from firstbad.answers import keep_sweep
from firstbad.errors import BadInput
from firstbad.options import Options
from firstbad.probe.model import SCHEMA, Probe, Role
from firstbad.probe.prober import Prober
from firstbad.releases.avoid import requirement_avoiding
from firstbad.releases.model import Candidate, eligible, matching
from firstbad.repro.load import load_repros
from firstbad.signature import Outcome
from firstbad.workspace import Workspace, open_workspace

MAX_RELEASES = 2000


@dataclass(frozen=True)
class Sweep:
    outcomes: Mapping[str, Sequence[Probe]]
    """For each repro, the probe that counts for each release, oldest first."""
    requirements: Mapping[str, str]
    """For each repro that some release fails, a requirement that avoids those."""
    warnings: tuple[str, ...]
    probes: tuple[Probe, ...] = field(repr=False)

    @property
    def affected(self) -> dict[str, list[tuple[str, str]]]:
        """For each repro, the first and last release of each unbroken run of failures."""
        return {repro: _ranges(probes) for repro, probes in self.outcomes.items()}

    @property
    def untestable(self) -> dict[str, list[str]]:
        return {
            repro: [probe.version for probe in probes if not probe.outcome.testable]
            for repro, probes in self.outcomes.items()
        }

    @property
    def definite(self) -> bool:
        """Whether every repro had at least one testable release."""
        return all(any(p.outcome.testable for p in probes) for probes in self.outcomes.values())

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            "schema": SCHEMA,
            "affected": {repro: [*map(list, ranges)] for repro, ranges in self.affected.items()},
            "untestable": self.untestable,
            "requirements": dict(self.requirements),
            "warnings": list(self.warnings),
            "probes": [probe.to_dict() for probe in self.probes],
        }


def sweep(*repros: str | Path, versions: str, **options: Unpack[Options]) -> Sweep:
    """Run each repro on every release that matches `versions`, such as `">=4.40,<4.42"`."""
    scripts = load_repros(repros, options)
    with open_workspace(options) as workspace:
        pre = workspace.settings.pre
        known = {}
        work: list[tuple[Prober, Candidate]] = []
        probers = [Prober(script, workspace) for script in scripts]
        for prober in probers:
            script = prober.repro
            releases = workspace.releases(script.required_package(), similar=script.packages)
            chosen = matching(releases, versions, pre)
            if len(chosen) > MAX_RELEASES:
                raise BadInput(
                    f"--versions matches {len(chosen)} releases, over the limit of {MAX_RELEASES}."
                )
            known[script.name] = eligible(releases, pre, *chosen)
            prober.requests.settle_python([chosen[0], chosen[-1]])
            work += [(prober, release) for release in chosen]
        # By date, so that probes which share a torch run in a row and an evicted one is done with.
        work.sort(key=lambda item: item[1].date.timestamp() if item[1].date else 0)
        done = {(probe.repro, probe.candidate): probe for probe in _probe_all(work, workspace)}
        outcomes = {
            name: [done[name, release] for release in releases if (name, release) in done]
            for name, releases in known.items()
        }
        requirements = {
            name: requirement_avoiding(known[name], avoided)
            for name, probes in outcomes.items()
            if (avoided := _suspect_versions(probes))
        }
        probes = tuple(probe for prober in probers for probe in prober.probes)
        result = Sweep(outcomes, requirements, tuple(workspace.warnings), probes)
        keep_sweep(workspace, scripts, result)
        return result


def _probe_all(work: Sequence[tuple[Prober, Candidate]], workspace: Workspace) -> list[Probe]:
    waiting = list(work)

    def probe(position: int) -> Probe:
        prober, release = work[position]
        workspace.listener.planned(len(waiting))
        following = work[position + workspace.machines.threads :][:2]
        workspace.background.plan(functools.partial(p.prepare, one) for p, one in following)
        result = prober.controlled(prober.probe(release, Role.SEARCH))
        waiting.pop()
        return result

    return workspace.map(probe, range(len(work)))


def _ranges(probes: Sequence[Probe]) -> list[tuple[str, str]]:
    runs = (
        list(run) for fails, run in groupby(probes, lambda p: p.outcome is Outcome.FAIL) if fails
    )
    return [(run[0].version, run[-1].version) for run in runs]


def _suspect_versions(probes: Sequence[Probe]) -> set[str]:
    """Those that fail, and the untestable ones next to them."""
    stretches = (list(run) for _, run in groupby(probes, lambda p: p.outcome is Outcome.PASS))
    failing = (run for run in stretches if any(p.outcome is Outcome.FAIL for p in run))
    return {probe.version for run in failing for probe in run}
