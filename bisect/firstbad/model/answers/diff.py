"""The answer of `diff`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.measure import Curves, Measure
from firstbad.model.probe import Hint, Probe, Probed


class DiffStatus(StrEnum):
    DIFFERENT = "different"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    UNTESTABLE = "untestable"


@dataclass(frozen=True)
class Divergence:
    """The first tensor of a training run that is not the same on both sides."""

    step: int
    module: str | None
    """As in `named_modules()`, where the model itself is "". None for a batch or a loss."""
    phase: str
    rank: int
    tensor: str
    size: float | None
    """The distance between the two, as a share of the larger one's norm."""
    detail: str
    agreed: tuple[str, ...]
    """The phases that were the same until then."""


@dataclass(frozen=True)
class Tensors:
    """What came of tracing the tensors of both sides."""

    matched: bool | None
    """None if they could not all be compared, and those that were are the same."""
    compared: int
    steps: int
    phases: tuple[str, ...]
    """Those that were compared."""
    note: str = ""
    """What was left out."""


@dataclass(frozen=True)
class Lead:
    """A function that takes more of a cost than it did."""

    measure: str
    function: str
    file: str
    good: float
    bad: float
    note: str = ""


@dataclass(frozen=True)
class Diff(Probed):
    repro: str
    status: DiffStatus
    message: str
    labels: tuple[str, str]
    differences: tuple[Measure, ...] = ()
    unchanged: tuple[Measure, ...] = ()
    unclear: tuple[Measure, ...] = ()
    """Costs that were too noisy to tell in the time given."""
    first_divergence: Divergence | None = None
    leads: tuple[Lead, ...] = ()
    curves: tuple[Curves, ...] = field(default=(), repr=False)
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    hint: Hint | None = None
    tensors: Tensors | None = None
    """None without torch on both sides."""

    def to_dict(self) -> dict[str, Any]:
        keys = "status message repro differences unchanged unclear first_divergence leads "
        keys += "tensors hint warnings stand_ins probes"
        return as_json(self, keys, schema=SCHEMA, good=self.labels[0], bad=self.labels[1])
