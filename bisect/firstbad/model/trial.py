"""A trial: one run of a repro in one environment, with all that can change its result."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from pathlib import Path

from firstbad.model.basics.digests import digest
from firstbad.model.options.row import keyed
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Launching, Program, Question, Repro
from firstbad.model.sandbox import Rights


class Instrument(StrEnum):
    """Code that runs in the probed interpreter. Each is a module of `inside/_firstbad/`."""

    SHORTCUTS = "shortcuts"
    CAPTURE = "capture"
    PYTEST = "capture.pytest_failures"
    UNSHARE = "capture.unshare"
    TRACE = "capture.trace"
    LOOPBACK = "loopback"
    VIRTUAL = "virtual"
    AUDIT = "virtual.audit"
    STAND_INS = "stand_ins"
    MINIATURE = "miniature"
    REAL = "real"
    MEASURE = "measure"
    TRAINING = "measure.training"
    PROFILE = "measure.profile"
    PEAKS = "measure.peaks"


class Beside(Enum):
    """Which of its runs beside another probe will do for a trial. Any other is made again alone."""

    NONE = auto()
    A_PASS = auto()
    ANY = auto()


@dataclass(frozen=True)
class Interpreter:
    """An environment, as far as running in it goes."""

    python: Path
    site: Path
    bytecode: Path | None = None
    """Set for firstbad's own environments, which share their files and this folder."""
    modules: tuple[str, ...] = ()
    """The probed package's modules."""
    home: Path | None = None
    """The folder that those must be imported from."""
    is_linked: bool = False
    """Whether these paths go through a link, which is led to one environment after another."""

    @property
    def root(self) -> Path:
        return self.python.parents[1]

    def through(self, link: Path) -> "Interpreter":
        python, site = (link / path.relative_to(self.root) for path in (self.python, self.site))
        return replace(self, python=python, site=site, home=site, is_linked=True)


@dataclass(frozen=True)
class Trial:
    repro: Repro
    candidate: Candidate
    lock: Lock
    gpu: str | None
    """The kind that each rank gets; None places the ranks on the CPU."""
    instruments: Mapping[Instrument, str]
    """Those that run, each with a digest of its code."""
    passed: Mapping[str, str] = field(repr=False)
    """The caller's variables that `pass-env` names."""
    existing: Interpreter | None = None
    """The user's own environment, in the place of one built from the lock."""
    only: tuple[str, ...] = ()
    """The ids of the tests to run, if not all."""
    control: bool = False
    attempt: int = 0
    """Repeats are stored apart, so that they replay too."""
    machine: Mapping[str, str] = field(default_factory=dict)
    """The GPUs' driver and the machine's settings, where there are any."""
    note: str = ""
    """What the user should hear about where it runs."""
    made: str = "given"
    """How it was locked: `dated`, `transplanted`, `forced`, `mixture`, `patched`, `given`."""
    afresh: bool = False
    """Whether it runs now and alone, and no stored run stands in for it."""
    warm: bool = False
    """Whether a warm start will do."""
    brief: bool = False
    """Whether a warm run may end with its script."""
    on_a_base: bool = False
    """Whether its neighbours' locks are its own but for the candidate, so one parent serves all."""
    beside: Beside = Beside.A_PASS
    rights: Rights = field(default_factory=Rights)
    settings: Mapping[str, object] = field(default_factory=dict)
    """Those of the command that can change a run."""
    is_logged_in: bool = False
    """Whether it has the Hub's library, and the user a token."""
    is_a_try: bool = False
    """Of `shrink`. No run of the original stands in for its first, which tests a warm start."""
    guides: bool = False
    """Whether it only guides a search, so that a stored run with unknown inputs will do."""
    replaced: Mapping[str, str] = field(default_factory=dict)
    """The packages that a stand-in takes the place of, each with the version that it poses as."""

    @property
    def installed(self) -> Lock:
        """What its environment holds."""
        return self.lock.without(self.replaced) if self.replaced else self.lock

    @property
    def plain(self) -> bool:
        return Instrument.SHORTCUTS not in self.instruments

    @property
    def virtual_gpus(self) -> int:
        return self.repro.virtual_gpus if Instrument.VIRTUAL in self.instruments else 0

    @property
    def gpus_seen(self) -> int:
        """How many it has, real or virtual."""
        return self.repro.gpu_count if self.gpu else self.virtual_gpus

    @property
    def setup_is_ours(self) -> bool:
        """Whether firstbad chose if it gets virtual GPUs."""
        is_emulable = "torch" in self.lock.versions and not self.gpu
        return is_emulable and self.repro.gpus is None and not self.repro.gpu_memory

    @functools.cached_property
    def subject(self) -> str:
        """A digest of what runs where. A trial shares it with its repeats and its control."""
        repro = self.repro
        return digest(
            (keyed(repro, Program, Question, Launching), repro.code, self.only, self.settings),
            (self.candidate.package, self.candidate.version, self.lock.id, self.existing),
            (self.passed, self.is_logged_in, self.gpu, self.gpus_seen, self.instruments),
            (self.machine, self.rights, self.is_a_try),
        )

    @property
    def key(self) -> str:
        """Its name in the store. The timeout is left out, since the evidence holds that."""
        control = self.repro.control if self.control else ()
        return digest(self.subject, control, self.attempt)
