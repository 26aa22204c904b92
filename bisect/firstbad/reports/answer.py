"""An answer as it is stored and shown: enough to write its report without running anything.

Stored answers are read into these types, so a new field needs a default.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from firstbad.model.answers.bisection import Finding, FixStatus, Status, Suspect
from firstbad.model.answers.culprits import Culprit
from firstbad.model.answers.diff import Diff
from firstbad.model.answers.patch import Patch, PatchStatus
from firstbad.model.answers.qualification import Qualification
from firstbad.model.basics.digests import digest
from firstbad.model.basics.serial import Serial
from firstbad.model.basics.text import without_credentials
from firstbad.model.evidence import Device, Evidence, Frame
from firstbad.model.measure import Curves, Measure, Share, Spread
from firstbad.model.needed import FileKind, kind_of, needed_files, with_needed_folders
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import File, Repro, name_of
from firstbad.model.secrets.vault import Vault, text_of
from firstbad.model.stand_ins import MINIATURE, StandIn
from firstbad.oracles.signature import is_echo
from firstbad.trials.opened import files_read

ABSENT = "absent"
"""The version of a package on a side that lacks it."""

_LONGEST_FILE, _ALL_FILES = 20_000, 400_000
_MOST_OUTSIDE = 20
_NOT_THE_USERS = re.compile(
    r"^/(etc|usr|s?bin|lib\d*|var/lib|run)/|/(models|datasets|miniature)--|/\.(cache|pyenv)/|/lib/(lib)?python3"
    r"|/firstbad/(trials|inside)/|/bin/[^/]+$|/pyvenv\.cfg$|\.(lock|crt|pem|so[\d.]*)$"
)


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
    stand_ins: tuple[StandIn, ...] = ()
    # The rest is kept only for the probes on which an answer rests.
    step: int | None = None
    other_ranks: tuple[OtherRank, ...] = ()
    pins: dict[str, str] = field(default_factory=dict)
    urls: dict[str, str] = field(default_factory=dict)
    """Of the packages that came from no index."""
    where: str = ""
    """The function in which it failed."""

    @classmethod
    def of(cls, probe: Probe, whole: bool = False) -> Self:
        shown = cls.from_dict(probe.to_dict() | {"traceback": probe.traceback})
        if probe.evidence:
            shown = replace(shown, driver=probe.evidence.driver, settings=probe.evidence.settings)
        if not (whole and probe.locked and probe.evidence):
            return shown
        others = [r for r in probe.evidence.ranks if r.failed and r is not probe.witness]
        if probe.witness and probe.witness.beside:  # a mismatch and its sequel share one text
            others = [r for r in others if r.traceback != probe.witness.traceback]
        unlisted = {one.name: one.version for one in probe.stand_ins if one.version}
        return replace(
            shown,
            step=probe.evidence.step,
            other_ranks=tuple(OtherRank(r.rank, r.error, r.traceback, is_echo(r)) for r in others),
            pins=probe.locked.versions | unlisted,
            urls={pin.name: without_credentials(pin.url) for pin in probe.locked.pins if pin.url},
            where=_where(probe.witness.path, probe.package) if probe.witness else "",
        )


def _where(path: Sequence[Frame], package: str) -> str:
    """Name the innermost public function of the package, or else of any library or the repro."""
    installed = [f for f in path if f.file.startswith("site-packages/") and not f.is_ours]
    installed = [f for f in installed if not re.match(r"site-packages/(_pytest|pluggy)/", f.file)]
    own = [f for f in installed if name_of(f.file.split("/")[1].removesuffix(".py")) == package]
    frames = own or installed or [frame for frame in path if frame.in_repro]
    public = [f for f in frames if not re.search(r"<|(^|\.)_(?!_)|wrap|inner|decorat", f.function)]
    for frame in (public or frames)[-1:]:
        is_named = not frame.function.startswith("<")
        return frame.function if is_named else frame.file.removeprefix("site-packages/")
    return ""


@dataclass(frozen=True, eq=False)
class ShownCommit:
    hash: str
    subject: str
    pull_request: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Blame(Serial):
    """What a search through one package's releases or commits found, as in `bisect --json`."""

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
    commits: tuple[ShownCommit, ...]
    signature: str | None
    """None where each test of a suite had its own."""
    learned: bool
    releases: tuple[str, ...] = ()
    control: ShownProbe | None = None
    shares: tuple[Share, ...] = ()
    fix_commit: ShownCommit | None = None


@dataclass(frozen=True, eq=False)
class Ranges:
    """What a sweep found."""

    affected: list[tuple[str, str]]
    untestable: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer(Serial):
    """What any command found about one repro. All but its name is optional.

    `answering.py` fills a part from the result's JSON key of that name, and `facts.py` words it.
    """

    repro: str
    warnings: tuple[str, ...] = ()
    probes: tuple[ShownProbe, ...] = ()
    """Of a sweep, one for each release of each repro that was swept with it."""
    sides: dict[str, ShownProbe] = field(default_factory=dict)
    """Those of `good`, `bad` and `fixed` that there are."""
    blame: Blame | None = None
    summary: str | None = None
    """All that was found, where `blame` and `sides` are only about one culprit or some tests."""
    culprits: tuple[Culprit, ...] = ()
    causes: tuple[Finding, ...] = ()
    ranges: Ranges | None = None
    requirement: str | None = None
    confirm: str | None = None
    """If it ran in miniature: the command that runs the real thing on both sides."""
    suspects: tuple[Suspect, ...] = ()
    patch: Patch | None = None
    measure: Measure | None = None
    differences: tuple[Measure, ...] = ()
    spread: Spread | None = None
    curves: Curves | None = None
    qualification: Qualification | None = None
    """With this repro's row alone."""
    diff: Diff | None = None

    @property
    def judged(self) -> list[ShownProbe]:
        """Without the many runs that only add to a measure's figures."""
        return [probe for probe in self.probes if probe.role is not Role.MEASURE]

    @property
    def plots(self) -> list[Spread | Curves]:
        return [plot for plot in (self.spread, self.curves) if plot]

    @property
    def is_of_releases(self) -> bool:
        """Whether both sides have a package that `bisect` can search. Python is none."""
        return all(one.package != "python" and one.version != ABSENT for one in self.sides.values())

    @property
    def is_proved(self) -> bool:
        """Whether its patch leaves no use for the suspects."""
        return bool(self.patch and self.patch.status is PatchStatus.PROVED)

    @property
    def tests(self) -> list[str]:
        """The tests of a suite that its sides are about."""
        return [test for cause in self.causes[:1] for test in cause.tests if test]

    @property
    def compared(self) -> str | None:
        """The later side of `qualify` or `diff`, which compare two sides and search for nothing."""
        if self.qualification:
            return self.qualification.rows[0].candidate.version
        return self.diff.labels[1] if self.diff else None


@dataclass(frozen=True, eq=False)
class ShownFile:
    name: str
    text: str
    whole: bool
    executable: bool = False
    read: bool = False
    """Whether the failing run was seen to open it."""

    kind: FileKind | None = None
    """None in the answers of formats 1 to 3."""

    @classmethod
    def of(cls, file: File, is_read: bool, room: int, vault: Vault) -> Self:
        """Keep its text, without secrets, if it is small and may be published."""
        text = text_of(file)
        kind = kind_of(file.name, text or "")
        fits = (
            text is not None and len(text) <= room and text == file.content.decode(errors="ignore")
        )
        whole = fits and (is_read or kind is not FileKind.DATA)
        shown = vault.file(file.name, text) if text and whole else ""
        return cls(file.name, shown, whole, file.executable, is_read, kind)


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
    script_digest: str
    """Of the script as it was, with its secrets."""
    repo: str | None = None
    outside: tuple[str, ...] = ()
    """The user's files that it read beyond its folder."""
    gpu_count: int | None = None
    miniatures: tuple[str, ...] = ()
    """The keys of those that its runs loaded."""

    @property
    def gpus(self) -> int:
        """How many it had, real or virtual. Without its files, the script may not tell."""
        return self.script.virtual_gpus if self.gpu_count is None else self.gpu_count

    @classmethod
    def of(
        cls,
        repro: Repro,
        machine: Machine,
        repo: str | None,
        runs: Sequence[Evidence] = (),
        failing: Sequence[Evidence] = (),
    ) -> Self:
        """`failing` are those of `runs` that show the bug."""
        # A command takes its whole folder along, and a report only what its runs needed.
        needed = {*needed_files(repro, runs)} if repro.command else {f.name for f in repro.files}
        inside = (f for f in repro.files if f.name != repro.filename and f.name[0] != "/")
        chosen = [file for file in inside if file.name in needed]
        vault, read = Vault(repro, chosen), {name for run in failing for name in run.read}
        files, room = [], _ALL_FILES
        for file in chosen:
            files.append(ShownFile.of(file, file.name in read, min(_LONGEST_FILE, room), vault))
            room -= len(files[-1].text)
        script = vault.repro(replace(with_needed_folders(repro, runs), files=()))
        variables = [*script.pass_env, *vault.variables_in("\n".join(f.text for f in files))]
        script = replace(script, pass_env=tuple(dict.fromkeys(variables)))
        gpus = repro.gpu_count if any(run.gpu for run in runs) else repro.virtual_gpus
        used = {key.partition(MINIATURE)[2] for run in runs for key in run.revisions}
        more = (_outside(repro, runs), gpus, tuple(sorted(used - {""})))
        return cls(script, tuple(files), machine, digest(repro.script), repo, *more)


def _outside(repro: Repro, runs: Sequence[Evidence]) -> tuple[str, ...]:
    read = (path for run in runs for path in files_read(run.opened))
    files = {*(file.name for file in repro.files if file.name[0] == "/"), *read}
    return tuple(sorted(name for name in files if not _NOT_THE_USERS.search(name))[:_MOST_OUTSIDE])
