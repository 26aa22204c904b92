"""What a trial left behind, before anyone judges it."""

import functools
import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from firstbad.model.basics.serial import Serial
from firstbad.model.sandbox import Sandbox
from firstbad.model.stand_ins import StandIn
from firstbad.model.transcript import Transcript

NEEDS_A_REAL_GPU = "needs a real GPU"
"""How the words of a gap begin."""
SKIP_CODE = 125
MISMATCH = "Collective mismatch"
AFTER, THEN = "After: ", "Then: "
"""These begin the line that shows a mismatch beside a later error, and that error beside it."""
WITHIN = " > "
"""Stands between the id of a test and the label of one of its parts."""


class Device(StrEnum):
    CUDA = "cuda"
    EMULATED = "cpu-emulated"
    CPU = "cpu"


class Ending(StrEnum):
    OK = "ok"
    EXCEPTION = "exception"
    SIGNAL = "signal"
    EXIT = "exit"
    SKIP = "skip"
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    """Ended by firstbad or the launcher because another rank had failed."""


@dataclass(frozen=True)
class Frame:
    file: str
    """Relative for the repro's own files; installed ones start with `site-packages/`."""
    line: int
    function: str
    code: str = ""

    @property
    def in_repro(self) -> bool:
        return not self.file.startswith(("/", "<", "site-packages/", "stdlib/"))

    @property
    def is_ours(self) -> bool:
        return self.file.startswith("site-packages/firstbad/inside/")


class Via(StrEnum):
    """How a cause lies behind a failure."""

    FROM = "from"
    HANDLING = "handling"
    MEMBER = "member"
    CHILD = "child"
    THREAD = "thread"
    TEST = "test"
    LOGGED = "logged"
    NATIVE = "native"
    EARLIER = "earlier"
    """A mismatch of collectives, after which virtual GPUs made up what the peers sent."""
    OUTPUT = "output"
    """The last line that was printed, or one that names an error: a hint and no more."""


@dataclass(frozen=True)
class Cause:
    """A failure behind the one that ended a rank: chained to it, or of a child or a thread."""

    type: str
    message: str = ""
    frames: tuple[Frame, ...] = ()
    via: Via = Via.FROM
    direct: bool = False
    """Whether the failures before it in the chain only pass it on."""

    @property
    def error(self) -> str:
        return ": ".join(filter(None, [self.type, self.message]))

    @property
    def in_repro(self) -> bool:
        """Whether the repro's own code raised it, if need be through unittest's checks."""
        frames = [frame for frame in self.frames if not frame.file.startswith("stdlib/unittest/")]
        return bool(frames) and frames[-1].in_repro


@dataclass(frozen=True)
class Case:
    """One test of a suite."""

    id: str
    ending: Ending
    failure: int | None = None
    """Its place in `Evidence.failures`."""
    is_group: bool = False
    """Whether it is a file or a class that failed or was skipped whole, in its tests' place."""
    parts: tuple["Case", ...] = ()
    """What can fail by itself in a test that failed: its subtests, its own body, a later run."""
    gap: str = ""
    """If it is a skip for what virtual GPUs lack: that."""


@dataclass(frozen=True)
class Series:
    """A named number at each step, such as the loss. NaN is a value."""

    name: str
    rank: int | None
    values: tuple[float, ...]
    """Of a long series, only the first."""
    written: tuple[Transcript, ...] = ()
    """If the run is to be compared: every value, with the digits that it was given. A second
    transcript has those of standard error, where both streams have this name."""


@dataclass(frozen=True)
class RankEvidence:
    rank: int | None
    """None for the launcher itself."""
    ending: Ending
    type: str = ""
    message: str = ""
    frames: tuple[Frame, ...] = ()
    """Outermost first. For one that ended well, those of the `exit` that cut the repro short."""
    traceback: str = ""
    time: float = 0.0
    recovered: bool = False
    """The exception was still being handled when the rank was stopped."""
    causes: tuple[Cause, ...] = ()
    """Outermost first, and the direct ones before the others."""
    beside: str = ""
    """A line that is shown with its error, and is no part of its signature."""

    @property
    def failed(self) -> bool:
        return self.ending not in (Ending.OK, Ending.SKIP, Ending.STOPPED)

    @property
    def follows_a_mismatch(self) -> bool:
        """Whether it may be no more than the product of made-up data."""
        return any(cause.via is Via.EARLIER for cause in self.causes)

    @property
    def chain(self) -> tuple[Cause, ...]:
        """How it ended, and then all that is behind that."""
        return (Cause(self.type, self.message, self.frames, direct=True), *self.causes)

    @property
    def real(self) -> Cause:
        """The failure behind all wrappers."""
        return [cause for cause in self.chain if cause.direct][-1]

    @property
    def path(self) -> tuple[Frame, ...]:
        """The frames that lead to the real failure, through its wrappers."""
        return tuple(frame for cause in self.chain if cause.direct for frame in cause.frames)

    @property
    def error(self) -> str:
        said = [cause.message for cause in self.causes if cause.via is Via.OUTPUT]
        if said and self.real.message == "SIGABRT":
            return f"{self.real.error}: {said[0]}"
        return self.real.error


@dataclass(frozen=True)
class Evidence(Serial):
    ranks: tuple[RankEvidence, ...]
    """Of the last launch: the first that went wrong, if any did."""
    device: Device = Device.CPU
    step: int = 0
    seconds: float = 0.0
    longest: float = 0.0
    """The seconds of the slowest launch."""
    timeout: float = 0.0
    invalid: str | None = None
    """Why this run says nothing about the release, such as another copy being imported."""
    header_stop: int = 0
    """Where the script's header ended, which its line numbers depend on."""
    executed: dict[str, list[int]] = field(default_factory=dict)
    """If traced: the lines of the package that any rank ran, by file below site-packages."""
    gpu: str | None = None
    """The kind that each rank had."""
    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    """The most memory that all its processes held at one time."""
    disk_full: bool = False
    cases: tuple[Case, ...] = ()
    failures: tuple[RankEvidence, ...] = ()
    """Of the cases."""
    series: tuple[Series, ...] = ()
    artifacts: dict[str, str] = field(default_factory=dict)
    """The digest of each file that was kept, by its name."""
    unheeded: tuple[RankEvidence, ...] = ()
    """Failures of threads and tests in launches that exited 0 all the same."""
    handled: tuple[RankEvidence, ...] = ()
    """Failures of Python processes that did not decide how it ended."""
    idle: bool = False
    """Whether it has tests of which none ran."""
    imported: tuple[str, ...] | None = None
    """The package's modules that it imported. None if that cannot tell whether it was used."""
    unreached: tuple[str, ...] = ()
    """The Python programs of its shell line that were not seen to start."""
    remarks: tuple[str, ...] = ()
    """What the user should hear of it, whatever the outcome."""
    setup_is_ours: bool = False
    """Whether firstbad chose if it gets virtual GPUs, and so may choose otherwise."""
    opened: dict[str, str] = field(default_factory=dict)
    """A stamp of each file and folder that it read outside its environment."""
    settings: dict[str, str] = field(default_factory=dict)
    """Those of the machine that reached it, such as NCCL's."""
    driver: str = ""
    refused: str | None = None
    """Why it could not run on its real GPUs. Such evidence is never replayed."""
    chosen_gpus: tuple[str, ...] = ()
    """Those that it was stopped for choosing, since it did not hold them."""
    costs: dict[str, float] = field(default_factory=dict)
    """Each of `COSTS` that was measured, and the peak of each GPU, as `gpu-memory:0`."""
    output: tuple[str, ...] = ()
    """Its first and last lines, without what tells of this one run, such as folders and times."""
    transcripts: tuple[Transcript, ...] = ()
    """If the run is to be compared: all the lines of each stream and rank."""
    pages: str = ""
    """The folder of the transcripts' pages. It is not stored, since a store may move."""
    lacks_series: bool = False
    """Whether it logged more series than are kept."""
    host: str = ""
    """Tells machines apart, and names none."""
    used: tuple[str, ...] = ()
    """Those of the repro's files that it opened or asked about."""
    read: tuple[str, ...] = ()
    """Those of `used` that it opened."""
    warm: bool = False
    """Whether it had parents or extensions that an earlier run had left, or left parents."""
    brief: bool = False
    """Whether it was warm, and its libraries were spared what they do at exit."""
    crowded: bool = False
    """Whether it ran beside another probe, without `--jobs` having asked for that."""
    sandbox: Sandbox = Sandbox.NONE
    watched: bool = False
    """Whether `used` and `read` are known."""
    inputs_known: bool = False
    """Whether `opened` and `revisions` are all that it depended on."""
    revisions: dict[str, str] = field(default_factory=dict)
    """The commit of each repo of the Hub that it used."""
    is_denied: bool = False
    """Whether something in it is a skip for what the sandbox or the Hub refused."""
    stand_ins: tuple[StandIn, ...] = ()
    approximations: tuple[str, ...] = ()
    """What its virtual GPUs did only roughly, where that may change a number."""
    is_unfinished: bool = False
    """Whether it is a skip because the CPU was still at a GPU's work when its time was up."""

    @property
    def timed_out(self) -> bool:
        return self.is_unfinished or any(rank.ending is Ending.TIMEOUT for rank in self.ranks)

    @property
    def is_hasty(self) -> bool:
        return self.warm or self.crowded

    @property
    def is_skipped_whole(self) -> bool:
        """Whether a rank skips, for more than the gaps of single tests."""
        of_tests = {case.gap for case in self.cases if case.gap}
        return any(r.ending is Ending.SKIP and r.message not in of_tests for r in self.ranks)

    @property
    def ran_no_test(self) -> bool:
        """Whether its test runner got to none."""
        return bool(self.cases) and all(c.is_group or c.ending is Ending.SKIP for c in self.cases)

    def case(self, id: str) -> Case | None:
        """Find a test or a part of one, or else what is around it and has ended as a whole."""
        if id in self._cases:
            return self._cases[id]
        for found in re.finditer(WITHIN, id):
            if test := self._cases.get(id[: found.start()]):
                return None if test.parts and test.failure is not None else test
        ends = (found.start() for found in re.finditer(r"::|[./]", id))
        around = (self._cases.get(id[:end]) for end in sorted({0, *ends}, reverse=True))
        return next((case for case in around if case and case.is_group), None)

    def failure_of(self, case: Case | None) -> RankEvidence | None:
        return None if case is None or case.failure is None else self.failures[case.failure]

    @functools.cached_property
    def _cases(self) -> dict[str, Case]:
        parts = {part.id: part for case in self.cases for part in case.parts}
        return parts | {"" if case.id == "." else case.id: case for case in self.cases}

    def holds_for(self, timeout: float) -> bool:
        """Whether a run with this timeout would have ended the same way."""
        if self.timed_out:
            return timeout <= self.timeout
        return timeout >= min(self.longest, self.timeout)

    def renumbered(self, name: str, header_stop: int) -> Self:
        """Shift the script's line numbers, now that its header ends at `header_stop`."""
        shift = header_stop - self.header_stop
        if not shift:
            return self
        mention = re.compile(rf'(?<=File "{re.escape(name)}", line )\d+')

        def moved(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
            return tuple(replace(f, line=f.line + shift) if f.file == name else f for f in frames)

        def shifted(rank: RankEvidence) -> RankEvidence:
            causes = tuple(replace(cause, frames=moved(cause.frames)) for cause in rank.causes)
            text = mention.sub(lambda found: str(int(found[0]) + shift), rank.traceback)
            return replace(rank, frames=moved(rank.frames), causes=causes, traceback=text)

        return replace(
            self,
            ranks=tuple(map(shifted, self.ranks)),
            failures=tuple(map(shifted, self.failures)),
            unheeded=tuple(map(shifted, self.unheeded)),
            handled=tuple(map(shifted, self.handled)),
            header_stop=header_stop,
        )
