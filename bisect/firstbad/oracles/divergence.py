"""Find the first tensor in which two training runs part, from the summaries of their tensors."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from firstbad.model.answers.diff import Divergence, Tensors

PHASES = ("batch", "initial weights", "forward", "loss", "gradients", "update")

_ROUNDING = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 3e-5, "float64": 1e-9}
"""What another order of the same sums may do to a tensor, as a share of its norm."""
_OF_A_WEIGHT = {"bfloat16": 4e-3, "float16": 5e-4, "float32": 1e-7}
_NEGLIGIBLE = 1e-3
"""Of the step's largest gradient. A smaller one may be rounding alone, as of a key's bias."""
_OVER_NOISE = 10
_DETAILED, _MOST = 60_000, 100_000
"""Tensors on a rank, as in inside/_firstbad/measure/training/events.py."""


class Place(NamedTuple):
    rank: int
    step: int
    backward: int
    call: int
    turn: int
    phase: str
    model: int
    module: str | None
    part: str


@dataclass(frozen=True)
class Summary:
    count: int
    dtype: str
    nonfinite: int
    norm: float
    products: tuple[float, ...]
    whole: float = 0.0
    """For an update, the norm of the weight itself."""


Run = Mapping[Place, Summary]
"""In the order in which each rank saw them."""


def first_divergence(good: Run, bad: Run, again: Run, tolerance: float | None) -> Divergence | None:
    """Compare what both have. `again` is a second good run, which shows the noise."""
    places = _in_order(good, bad)
    differing = list(_differing(places, good, bad, again, tolerance))
    if not differing:
        return None
    place, size = differing[0]
    # One of another shape may only have been laid out anew. Then a later one says more.
    if size is None and place.phase != "batch":
        same_pass = (one for one in differing if _moment(one[0])[:3] == _moment(place)[:3])
        place, size = next((one for one in same_pass if one[1] is not None), differing[0])
    earlier = {one.phase for one in places if _moment(one) < _moment(place)}
    agreed = tuple(phase for phase in PHASES if phase in earlier)
    detail = _detail(good[place], bad[place], size)
    rounded = size and float(f"{size:.3g}")
    return Divergence(
        place.step, place.module, place.phase, place.rank, place.part, rounded, detail, agreed
    )


def tensors_of(good: Run, bad: Run, found: Divergence | None, noise: Divergence | None) -> Tensors:
    """Say how much was compared, and whether it matched. `noise` is where two good runs part."""
    common = [place for place in good if place in bad]
    last = [max((place.step for place in run), default=0) for run in (good, bad, common)]
    most = max(Counter(place.rank for place in good).values(), default=0)
    seen = {place.phase for place in common}
    doubt = ""
    if noise:
        where = f"step {noise.step}, in its {noise.phase}"
        doubt = f"Two runs of the good side part at {where}, which may hide more. Set a seed."
    elif last[0] != last[1]:
        doubt = f"The traces end at different steps, {last[0]} and {last[1]}."
    elif "forward" not in seen:
        doubt = "The two have no module in common, so their layers cannot be compared."
    elif most >= _MOST:
        doubt = f"No tensor after step {last[2]} was traced. Train for fewer steps."
    note = "Of the later steps, only the batches and losses." if most >= _DETAILED else ""
    matched = False if found else None if doubt else True
    phases = tuple(phase for phase in PHASES if phase in seen)
    return Tensors(matched, len(common), last[2], phases, doubt or note)


def _differing(
    places: Iterable[Place], good: Run, bad: Run, again: Run, tolerance: float | None
) -> Iterator[tuple[Place, float | None]]:
    largest: dict[int, float] = defaultdict(float)
    for place, summary in good.items():
        if place.phase == "gradients" and place.part != "input":
            largest[place.step] = max(largest[place.step], summary.norm)
    negligible, outcomes = set(), _passes_that_agree(good, bad, tolerance)
    for place in places:
        one, other = good[place], bad[place]
        floor = 0.0
        if place.phase == "gradients" and place.part != "input":
            floor = _NEGLIGIBLE * largest[place.step]
            if max(one.norm, other.norm) < floor / 100:
                negligible.add((place.module, place.part.partition(",")[0]))
        if place.phase == "update" and (place.module, place.part) in negligible:
            continue  # Adam makes a full step of rounding
        is_inner = place.phase == "forward" and (place.rank, *_moment(place)[:2]) in outcomes
        if is_inner or (one.count != other.count and place.part.endswith("got it")):
            continue
        if one.count != other.count:
            if place.phase in ("batch", "initial weights", "forward", "loss"):
                yield place, None
            continue
        scale = max(one.norm, other.norm, floor) or 1.0
        allowed = _allowed(one, other, tolerance) * scale
        allowed += 2 * _OF_A_WEIGHT.get(one.dtype, 0.0) * one.whole * (tolerance is None)
        if place in again and again[place].count == one.count:
            allowed += _OVER_NOISE * _distance(one, again[place])
        if _distance(one, other) > allowed or one.nonfinite != other.nonfinite:
            yield place, _distance(one, other) / scale


def _passes_that_agree(good: Run, bad: Run, tolerance: float | None) -> set[tuple[int, int, int]]:
    """Find the forward passes whose results agree, whatever came before those."""
    last = {(p.rank, *_moment(p)): p for p in good if p in bad and p.phase == "forward"}
    verdicts: dict[tuple[int, int, int], bool] = {}
    for place in last.values():
        one, other = good[place], bad[place]
        allowed = _allowed(one, other, tolerance) * max(one.norm, other.norm)
        agrees = (one.count, one.nonfinite) == (other.count, other.nonfinite)
        # So little may be left of a real change that only equality clears what came before.
        agrees = agrees and _distance(one, other) <= allowed / 100
        key = (place.rank, place.step, place.backward)
        verdicts[key] = verdicts.get(key, True) and agrees
    return {key for key, agrees in verdicts.items() if agrees}


def _in_order(good: Run, bad: Run) -> list[Place]:
    """Order them as one causes another. Gradients flow against the order of the forward pass."""
    seen: dict[int, int] = defaultdict(int)
    order: dict[Place, int] = {}
    forward: dict[tuple[int, int, str | None], int] = {}
    for place in good:
        seen[place.rank] += 1
        order[place] = seen[place.rank]
        if place.phase == "forward" and place.step == 1:
            forward.setdefault((place.rank, place.model, place.module), order[place])

    @functools.cache
    def first_use(rank: int, model: int, module: str | None) -> int:
        """Say when a module's input was first used. Its gradient is whole after that use's."""
        inside = f"{module}." if module else ""
        parts = (key for key in forward if key[:2] == (rank, model))
        return min((forward[key] for key in parts if f"{key[2]}.".startswith(inside)), default=0)

    def position(place: Place) -> tuple[float, ...]:
        within = order[place]
        if place.phase == "gradients" and place.part != "input":
            within = -forward.get((place.rank, place.model, place.module), 0)
        elif place.phase == "gradients":
            within = -first_use(place.rank, place.model, place.module)
        return *_moment(place), within, place.part == "input", place.rank

    return sorted((place for place in good if place in bad), key=position)


def _moment(place: Place) -> tuple[int, int, float, int]:
    call = math.inf if place.phase in ("loss", "gradients", "update") else place.call
    return place.step, place.backward, call, PHASES.index(place.phase)


def _allowed(one: Summary, other: Summary, tolerance: float | None) -> float:
    usual = max(_ROUNDING.get(summary.dtype, 1e-12) for summary in (one, other))
    return usual if tolerance is None else max(tolerance, 1e-12)


def _distance(one: Summary, other: Summary) -> float:
    estimate = math.dist(one.products, other.products) / math.sqrt(len(one.products))
    return max(estimate, abs(one.norm - other.norm))


def _detail(good: Summary, bad: Summary, size: float | None) -> str:
    if size is None:
        return f"{good.count} elements -> {bad.count}"
    if good.nonfinite != bad.nonfinite:
        return f"{good.nonfinite} -> {bad.nonfinite} of its {good.count} elements are not finite"
    kinds = f", {good.dtype} -> {bad.dtype}" if good.dtype != bad.dtype else ""
    what = "size" if good.count == 1 else "norm"
    return f"apart by about {size * 100:.2g}% ({what} {good.norm:.6g} -> {bad.norm:.6g}{kinds})"
