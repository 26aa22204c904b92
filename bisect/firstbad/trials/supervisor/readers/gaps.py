"""Make a skip of what virtual GPUs are to answer for: a run, or single tests of a suite."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import NEEDS_A_REAL_GPU, Case, Cause, Ending, Evidence, RankEvidence
from firstbad.trials.supervisor.readers import stands
from firstbad.trials.supervisor.readers.step import Reader, Step

DRIVER = re.compile(
    r"Found no NVIDIA driver|not compiled with CUDA|driver version is insufficient|libcuda\.so"
    r"|no CUDA-capable device|0 active drivers|CUDA_HOME|not linked with support for cuda"
    r"|Cannot access accelerator device|from the 'CUDA' backend|without ATen_cuda library"
    r"|Tried to instantiate dummy base class|NVML Shared Library Not Found|kernels-community/"
    r"|DynamicLibNotFoundError"
)
"""What reaches the driver, or finds none."""
# An extension's own check, for which a virtual GPU's tensor is on the host.
_EXTENSION = re.compile(r"(?i)must be (a |on )?(CUDA|GPU)|is_cuda\(\)|CHECK_(CUDA|DEVICE)")
_GLOO = re.compile(r"(?i)gloo")
_LOST_A_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|connectFullMesh|Read error|Socket unexpectedly closed"
    r"|Connection was likely closed|Failed to recv"
)
_TELLING = 20
"""An error with so many characters is known again by its words, wherever it is raised anew."""


@dataclass(frozen=True)
class _Gap:
    call: str
    error: str = ""
    test: str | None = None
    importing: str | None = None
    """The library that met it as it was imported, and went on."""

    @property
    def said(self) -> str:
        return f"{NEEDS_A_REAL_GPU}: {self.call}"

    def shows_in(self, failure: RankEvidence) -> bool:
        """Whether it is behind a failure, as when a worker or a fixture passes its error on."""
        is_telling = len(self.error) >= _TELLING
        return is_telling and any(self.error in cause.message for cause in failure.chain)


class Gaps(Reader):
    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        records = [record for step in steps for record in step.all("approximation")]
        rough = [record["what"] for record in records]
        if "kernels" in self.job.trial.lock.versions and any(s.all("emulated") for s in steps):
            rough.insert(0, "the Hub's CUDA kernels were turned off")
        met = [gap for step in steps for gap in _recorded(step)]
        # A library that asks what the machine can do is answered no, as on many a real one.
        asked = [gap for gap in met if gap.importing]
        rough += [f"{gap.importing} was imported without {gap.call}" for gap in asked]
        said = (f"An approximation on virtual GPUs: {what}." for what in rough)
        harmless = {record["what"] for record in records if record.get("is_harmless")}
        telling = tuple(what for what in dict.fromkeys(rough) if what not in harmless)
        run = replace(run, approximations=telling, remarks=(*run.remarks, *said))
        doubts = [*asked, *(_Gap(one["call"]) for step in steps for one in step.all("doubt"))]
        stand = stands.read(steps[-1], self.job.interpreter.site)
        if stand and stand.is_sure:
            return replace(_skipped(run, _Gap(stand.what)), is_unfinished=stand.is_unfinished)
        doubts = [_Gap(stand.what)] if stand else doubts
        return _judged(run, steps[-1], [gap for gap in met if not gap.importing], doubts)


def _judged(run: Evidence, last: Step, met: list[_Gap], doubts: list[_Gap]) -> Evidence:
    """`doubts` count only against a failure."""
    of_tests = {case.id: gap for case in run.cases if (gap := _of_a_test(case, run, last, met))}
    known = {gap.call for gap in met if gap.test in of_tests}
    # A group that fails with a gap has met it outside any test, and is then named for it too.
    if beside := [g for g in met if g.test not in of_tests and (g.test or g.call not in known)]:
        return _skipped(run, beside[0])
    without = _without_tests(run, of_tests)
    failed = [rank for rank in without.ranks if rank.failed]
    if noticed := next((gap for rank in failed if (gap := _noticed(rank, last))), None):
        return _skipped(run, noticed)
    if failed and doubts:
        # The failures stay, for an `expect` that names one.
        return replace(without, ranks=(*_skipped(without, doubts[0]).ranks, *without.ranks))
    return without


def _recorded(step: Step) -> Iterator[_Gap]:
    failed = (rank for rank in step.ranks if rank.failed)
    has_a_cause = any(not _LOST_A_PEER.search(rank.error) for rank in failed)
    for record in step.all("gap"):
        error, test = record.get("error", ""), record.get("test")
        if not (has_a_cause and _LOST_A_PEER.search(error)):
            test = test and step.steady(str(json.loads(test)))
            yield _Gap(record["call"], error, test, record.get("importing"))


def _of_a_test(case: Case, run: Evidence, last: Step, met: Sequence[_Gap]) -> _Gap | None:
    failures = [*filter(None, map(run.failure_of, (case, *case.parts)))]
    own = (gap for gap in met if gap.test == case.id or any(map(gap.shows_in, failures)))
    return next(own, None) or next(filter(None, (_noticed(one, last) for one in failures)), None)


def _without_tests(run: Evidence, gaps: dict[str, _Gap]) -> Evidence:
    """Make skips of these tests. The others still count, but the whole no longer passes."""
    if not gaps:
        return run
    lost = (one for case in run.cases if case.id in gaps for one in (case, *case.parts))
    excused = {failure.real for failure in map(run.failure_of, lost) if failure}
    cases = tuple(
        Case(case.id, Ending.SKIP, is_group=case.is_group, gap=gaps[case.id].said)
        if case.id in gaps
        else case
        for case in run.cases
    )

    def is_excused(rank: RankEvidence) -> bool:
        return rank.real in excused or any(gap.shows_in(rank) for gap in gaps.values())

    test, first = next(iter(gaps.items()))
    ranks = tuple(rank for rank in run.ranks if not is_excused(rank))
    has_more = any(rank.failed or rank.ending is Ending.SKIP for rank in ranks)
    return replace(
        run,
        cases=cases,
        ranks=ranks if has_more else _skipped(run, first).ranks,
        unheeded=tuple(one for one in run.unheeded if not is_excused(one)),
        remarks=(*run.remarks, f"The test {one_line(test)} is skipped, as it {first.said}."),
    )


def _skipped(run: Evidence, gap: _Gap) -> Evidence:
    text = next((rank.traceback for rank in run.ranks if rank.failed), "")
    return replace(
        run, ranks=(RankEvidence(0, Ending.SKIP, "Skip", gap.said, (), text),), unheeded=()
    )


def _noticed(failure: RankEvidence, step: Step) -> _Gap | None:
    """Know a gap by the words of a failure, where no process has recorded one."""
    for cause in () if failure.follows_a_mismatch else failure.chain:
        in_python = cause.frames and re.search(r"\b(assert|raise)\b", cause.frames[-1].code)
        of_an_extension = _EXTENSION.search(cause.error) and not in_python
        of_gloo = _GLOO.search(cause.message) and not _LOST_A_PEER.search(cause.message)
        is_in_torch = not in_python or cause.frames[-1].file.startswith("site-packages/torch/")
        if DRIVER.search(cause.error) or of_an_extension:
            return _Gap(_named(cause))
        if of_gloo and is_in_torch and stands.has_only_our_gloo(step.processes):
            return _Gap(f"NCCL, for {_named(cause)}")
    return None


def _named(cause: Cause) -> str:
    frame = cause.frames[-1] if cause.frames else None
    call = f"{frame.code or frame.function} in {frame.file}" if frame else "a call"
    return f"{one_line(call)} ({one_line(cause.error)})"
