"""An answer as it is stored and shown: enough to write its report without running anything.

Answers of every released format are read into these types, so a new field needs a default.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from firstbad.model.bisection import Bisection, Finding, FixStatus, Status, Suspect
from firstbad.model.digests import digest
from firstbad.model.evidence import Device
from firstbad.model.lock import PackageChange
from firstbad.model.measure import Curves, Measure, Share, Spread
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import Repro
from firstbad.model.secrets import given_to, without_secrets
from firstbad.model.serial import Serial
from firstbad.model.sweep import Sweep
from firstbad.oracles.signature import is_echo

_LONGEST_FILE = 20_000


@dataclass(frozen=True, eq=False)
class OtherRank:
    rank: int | None
    error: str
    traceback: str
    echo: bool


@dataclass(frozen=True, eq=False)
class ShownProbe(Serial):
    repro: str
    package: str
    version: str
    role: Role
    outcome: Outcome
    error: str | None
    rank: int | None
    seconds: float
    device: Device
    python: str | None
    released: str | None
    yanked: bool
    logs: str | None
    traceback: str | None = None
    gpu: str | None = None
    driver: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    # The rest is kept only for the probes on which an answer rests.
    step: int | None = None
    other_ranks: tuple[OtherRank, ...] = ()
    pins: dict[str, str] = field(default_factory=dict)
    lock_text: str = ""

    @classmethod
    def of(cls, probe: Probe, whole: bool = False) -> Self:
        shown = cls.from_dict(probe.to_dict() | {"traceback": probe.traceback})
        if probe.evidence:
            shown = replace(shown, driver=probe.evidence.driver, settings=probe.evidence.settings)
        if not (whole and probe.locked and probe.evidence):
            return shown
        others = (r for r in probe.evidence.ranks if r.failed and r is not probe.witness)
        return replace(
            shown,
            step=probe.evidence.step,
            other_ranks=tuple(OtherRank(r.rank, r.error, r.traceback, is_echo(r)) for r in others),
            pins=probe.locked.versions,
            lock_text=probe.locked.as_requirements(),
        )


@dataclass(frozen=True, eq=False)
class ShownCommit:
    hash: str
    subject: str
    pull_request: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer(Serial):
    warnings: tuple[str, ...]
    probes: tuple[ShownProbe, ...] = ()

    @property
    def judged(self) -> list[ShownProbe]:
        """Without the many runs that only add to a measure's figures."""
        return [probe for probe in self.probes if probe.role is not Role.MEASURE]

    @property
    def emulated(self) -> bool:
        return any(probe.device == "cpu-emulated" for probe in self.probes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Bisected(Answer):
    """The keys of `bisect --json`, and the probes at the boundary."""

    command: str = "bisect"
    package: str
    status: Status
    message: str
    last_good: str | None
    first_bad: str | None
    candidates: tuple[str, ...]
    first_fixed: str | None
    fix_status: FixStatus | None
    fix_message: str | None
    confirmed: bool | None
    companions: tuple[PackageChange, ...]
    required: tuple[PackageChange, ...]
    confidence: float | None
    suspects: tuple[Suspect, ...]
    commits: tuple[ShownCommit, ...]
    signature: str
    learned: bool
    requirement: str | None
    releases: tuple[str, ...] = ()
    control: ShownProbe | None = None
    sides: dict[str, ShownProbe] = field(default_factory=dict)
    """Those of `good`, `bad` and `fixed` that there are."""
    measure: Measure | None = None
    shares: tuple[Share, ...] = ()
    differences: tuple[Measure, ...] = ()
    spread: Spread | None = None
    curves: Curves | None = None
    causes: tuple[Finding, ...] = ()
    fix_commit: ShownCommit | None = None

    @classmethod
    def of(cls, result: Bisection) -> Self:
        sides = {"good": result.good, "bad": result.bad, "fixed": result.fix and result.fix.probe}
        return replace(
            cls.from_dict(replace(result, probes=()).to_dict()),
            probes=tuple(map(ShownProbe.of, result.probes)),
            releases=result.releases,
            spread=result.spread,
            curves=result.curves,
            control=ShownProbe.of(result.control) if result.control else None,
            sides={name: ShownProbe.of(one, whole=True) for name, one in sides.items() if one},
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Swept(Answer):
    """The keys of `sweep --json`, with one probe for each repro and release."""

    command: str = "sweep"
    affected: dict[str, list[tuple[str, str]]]
    untestable: dict[str, list[str]]
    requirements: dict[str, str]
    measures: dict[str, Measure] = field(default_factory=dict)
    spreads: dict[str, Spread] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Sweep) -> Self:
        counted = (probe for probes in result.outcomes.values() for probe in probes)
        shown = cls.from_dict(replace(result, probes=()).to_dict())
        probes = tuple(map(ShownProbe.of, counted))
        return replace(shown, probes=probes, spreads=dict(result.spreads))


@dataclass(frozen=True, eq=False)
class ShownFile:
    name: str
    text: str
    whole: bool


@dataclass(frozen=True, eq=False)
class Machine:
    platform: str
    public_index: bool
    torch_backend: str | None


@dataclass(frozen=True, eq=False)
class Context(Serial):
    """What was asked, and where."""

    script: Repro
    """Without its files."""
    files: tuple[ShownFile, ...]
    machine: Machine
    repo: str | None = None
    script_digest: str | None = None
    """Of the script as it was, with any secret in its header."""

    @classmethod
    def of(cls, repro: Repro, machine: Machine, repo: str | None) -> Self:
        # A command takes its whole folder along; a report shows only the files that it names.
        words = {word.rpartition("=")[2] for word in (*repro.launcher_args, *repro.command)}
        files, secrets = [], given_to(repro)
        for file in repro.files:
            if (file.name in words or not repro.command) and file.name != repro.filename:
                head = file.content[:_LONGEST_FILE]
                text, whole = head.decode(errors="replace"), head == file.content
                if any(secret in text for secret in secrets):
                    text, whole = "", False
                files.append(ShownFile(file.name, text, whole and not file.source))
        inside = tuple(file for file in files if not file.name.startswith("/"))
        script = replace(without_secrets(repro), files=())
        return cls(script, inside, machine, repo, digest(repro.script))


def read_answer(data: dict[str, Any]) -> tuple[Bisected | Swept, Context]:
    """Read a stored answer. Up to format 2, its files were inside its script."""
    files, script = data["script"]["files"], data["script"] | {"files": ()}
    context = Context.from_dict({"files": files, **data, "script": script})
    return (Bisected if data["command"] == "bisect" else Swept).from_dict(data), context
