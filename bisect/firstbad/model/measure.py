"""What `--compare` can name, and what comes of a comparison."""

import math
import re
from dataclasses import dataclass
from typing import Any

from firstbad.model.basics.serial import as_json
from firstbad.model.basics.text import counted
from firstbad.model.packages.candidate import short

OUTPUT = "output"
EVERYTHING = "*"
"""In the place of a measure's name: take all, and judge by none."""
ANYTHING = "<*>"
"""In a line of output: a part that is left out of every comparison."""
NUMBER = re.compile(
    r"[-+]?(?:(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?(?![\d_]|\.\d)|(?i:nan|inf)\b)"
)


@dataclass(frozen=True)
class Cost:
    """A measure of which more is worse."""

    unit: str
    tolerance: float
    """The growth that counts as a change, as a share."""
    floor: float = 0.0
    """Is added to both sides, so that next to nothing may double without being a change."""
    timed: bool = False
    """Whether it depends on the machine and its load, so that only pairs of runs can tell."""
    inverted: bool = False
    """For a rate, of which less is worse."""


COSTS = {
    "time": Cost("s", 0.1, 0.02, timed=True),
    "import-time": Cost("s", 0.25, 0.1, timed=True),
    "step-time": Cost("s", 0.1, 0.001, timed=True),
    "memory": Cost("bytes", 0.05, 2e7, timed=True),
    "gpu-memory": Cost("bytes", 0.02, 1024),
    "operators": Cost("", 0.1, 1),
    "collectives": Cost("", 0.1, 1),
    "collective-bytes": Cost("bytes", 0.1, 1024),
    "allocated-bytes": Cost("bytes", 0.1, 1024),
}
COUNTS = ("operators", "collectives", "collective-bytes", "allocated-bytes")

TIMED_WORDS = (
    "sec", "throughput", "speed", "fps", "tps", "time", "elapsed", "took", "duration", "latency",
    "eta",
)  # fmt: skip
"""One of these is in each name that tells of time."""
_RATE = re.compile(r"(?i)per[_ ]sec|(\b|_)(throughput|speed|fps|tps)(\b|_)")
_DURATION = re.compile(r"(?i)(\b|_)((run)?time|elapsed|took|duration|latency|seconds|eta)(\b|_)")


def cost_named(name: str) -> Cost | None:
    """Look a cost up. A series whose name tells of time is one too."""
    if name.startswith("gpu-memory:"):
        return COSTS["gpu-memory"]
    if name not in COSTS and (_RATE.search(name) or _DURATION.search(name)):
        return Cost("", 0.1, 1e-4, timed=True, inverted=bool(_RATE.search(name)))
    return COSTS.get(name)


Value = float | str | None


def storable(value: Value) -> Value:
    """Spell out the numbers that JSON does not have."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Measure:
    """One measure on both sides. For the output and a series, the first place where they differ."""

    name: str
    unit: str
    good: Value
    bad: Value
    step: int | None = None
    rank: int | None = None
    command: str | None = None
    """The line that bisects it."""
    agreed: int | None = None
    """If the output or a series is the same: in how many lines or steps. It then shows the last."""

    def __str__(self) -> str:
        good, bad = (spelled(value, self.unit) for value in (self.good, self.bad))
        return f"{good} -> {bad} ({self.note})" if self.note else f"{good} -> {bad}"

    @property
    def note(self) -> str:
        if self.agreed is not None:
            return f"the same over {counted(self.agreed, 'step' if self.step else 'line')}"
        if self.step:
            return f"step {self.step}, rank {self.rank}" if self.rank else f"step {self.step}"
        if isinstance(self.good, float) and isinstance(self.bad, float) and self.good:
            return f"{self.bad / self.good:.3g} times"
        return ""

    @property
    def has_fallen(self) -> bool:
        """Whether it is a cost that has got better."""
        cost = cost_named(self.name)
        if cost and isinstance(self.good, float) and isinstance(self.bad, float):
            return (self.bad < self.good) != cost.inverted
        return False


def spelled(value: Value, unit: str) -> str:
    if value is None or isinstance(value, str):
        return "nothing" if value is None else repr(value) if unit == "text" else value
    if unit == "bytes":
        size, name = next(one for one in _SIZES if abs(value) >= one[0] or one[0] == 1)
        return f"{value / size:.4g} {name}"
    return f"{value:.3g} {unit}" if unit else f"{value:.10g}"


_SIZES = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "bytes"))


@dataclass(frozen=True)
class Share:
    """One of the steps in which a change came."""

    last_good: str
    candidates: tuple[str, ...]
    """Each release that may be the one."""
    share: float

    def __str__(self) -> str:
        first, last = short(self.candidates[0]), short(self.candidates[-1])
        share = f"{self.share:.0%}" if 0.01 <= self.share <= 0.99 else f"{self.share:.1%}"
        return f"{share} in {first if first == last else f'{first} to {last}'}"

    def to_dict(self) -> dict[str, Any]:
        first_bad = self.candidates[0] if len(self.candidates) == 1 else None
        return as_json(self, "last_good candidates share", first_bad=first_bad)


@dataclass(frozen=True)
class Curves:
    """A series on both sides. None stands for a value that is not finite."""

    name: str
    labels: tuple[str, str]
    good: tuple[float | None, ...]
    bad: tuple[float | None, ...]
    parts_at: int | None


@dataclass(frozen=True)
class Spread:
    """A measure over releases, with the value of each run."""

    name: str
    unit: str
    releases: tuple[tuple[str, tuple[float, ...]], ...]
