"""Name the functions that take more time than they did, and the lines that raise a peak."""

from collections import Counter, defaultdict
from typing import Any

from firstbad.investigations.core.logs import lines_of
from firstbad.model.answers.diff import Lead
from firstbad.model.evidence import Frame
from firstbad.model.probe import Probe

_MOST = 5
_SMALLEST_SHARE = 0.05
_Function = tuple[str, str]
"""Its file and its name."""


def slower_functions(good: Probe, bad: Probe) -> list[Lead]:
    """List the innermost one that holds most of the growth, and those whose own time grew most."""
    (own, whole, calls), (new_own, new_whole, new_calls) = _profile(good), _profile(bad)
    total = max((new_own - own).total(), 1e-9)

    def lead(function: _Function, is_whole: bool) -> Lead:
        before, after = (whole, new_whole) if is_whole else (own, new_own)
        note = f"{calls[function]} -> {new_calls[function]} calls"
        note += ", with all that it calls" if is_whole else ""
        times = (round(side[function], 4) for side in (before, after))
        return Lead("time", function[1], function[0], next(times), next(times), note)

    grown = [f for f, more in (new_own - own).most_common(_MOST) if more > _SMALLEST_SHARE * total]
    # One that both sides have, or it may be no more than a new name.
    above = [f for f, more in (new_whole - whole).most_common() if more > total / 2 and f in whole]
    innermost = [f for f in above[-1:] if f not in grown and f[1] != "<module>"]
    return [*(lead(f, False) for f in grown), *(lead(f, True) for f in innermost)]


def higher_peaks(measure: str, good: Probe, bad: Probe) -> list[Lead]:
    (before, _), (after, stacks) = _raised(measure, good), _raised(measure, bad)
    total = max(after.total() - before.total(), 1)
    leads = []
    for function, more in (after - before).most_common(_MOST):
        if more > _SMALLEST_SHARE * total:
            own, *callers = stacks[function].most_common(1)[0][0]
            note = f"line {own.line}" + "".join(f", from {f.function}" for f in callers[:4])
            sizes = float(before[function]), float(after[function])
            leads.append(Lead(measure, own.function, own.file, *sizes, note))
    return leads


def _profile(probe: Probe) -> list[Any]:
    """Add up each function's own time, its whole time and its calls, over all processes."""
    totals: list[Any] = [Counter(), Counter(), Counter()]
    for record in lines_of(probe, "profile"):
        for file, name, *figures in record["functions"]:
            if not Frame(file, 0, name).is_ours:
                for total, figure in zip(totals, figures, strict=True):
                    total[file, name] += figure
    return totals


def _raised(
    measure: str, probe: Probe
) -> tuple[Counter[_Function], dict[_Function, Counter[tuple[Frame, ...]]]]:
    """Add up by how much each function raised the peak. torch's own stand for their callers."""
    sizes: Counter[_Function] = Counter()
    stacks: dict[_Function, Counter[tuple[Frame, ...]]] = defaultdict(Counter)
    for name, stack, size in (one for r in lines_of(probe, "peaks") for one in r["raised"]):
        frames = [Frame(*frame) for frame in stack]
        if probe.package != "torch":
            frames = [f for f in frames if not f.file.startswith("site-packages/torch/")] or frames
        if name == measure and frames:
            sizes[frames[0].file, frames[0].function] += size
            stacks[frames[0].file, frames[0].function][tuple(frames)] += size
    return sizes, stacks
