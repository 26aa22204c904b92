"""Find what a repro's two runs left untested, though the candidate is no worse in what they did."""

import re
from collections import Counter

from firstbad.model.answers.cases import CaseChange
from firstbad.model.answers.qualification import Row
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Ending, Evidence, Frame, RankEvidence
from firstbad.model.probe import Outcome
from firstbad.model.repro import Repro
from firstbad.oracles.fingerprint import is_own_check, steady
from firstbad.oracles.progress import cut_short_at, stops_earlier
from firstbad.oracles.signature import failures, is_echo

_OF_THE_SET_UP = re.compile(r"Timeout|(Import|NotFound|Permission|Syntax|OS|Connection\w*)Error$")


def untested(row: Row, repro: Repro) -> str | None:
    """Say why a row does not vouch for the candidate, if it does not."""
    before, after = row.baseline.evidence, row.candidate.evidence
    if not (before and after) or before.invalid or after.invalid:
        return None
    if any(rank.ending is Ending.SKIP for rank in after.ranks):
        return None  # its outcome says so
    is_expected = row.baseline.outcome is row.candidate.outcome is Outcome.FAIL and bool(
        repro.expect or repro.expect_in
    )
    if is_expected:
        return None if repro.shipped else _less_than_the_baseline(row, repro, before, after)
    if failures(after) and (row.by_tests or failures(before)):
        return _stopped(row, repro, after)
    if row.baseline.outcome is Outcome.PASS and not failures(after):
        return _less_than_the_baseline(row, repro, before, after) or _went_on(before, after)
    return _behind_a_failure(after)


def _less_than_the_baseline(
    row: Row, repro: Repro, before: Evidence, after: Evidence
) -> str | None:
    if before.imported and after.imported == ():
        return f"only the baseline's run imports {row.candidate.package}"
    if lost := [*Counter(after.unreached) - Counter(before.unreached)]:
        return f"only the baseline's run gets to {_quoted(lost[0])}"
    if after.step < before.step:
        return f"only the baseline's run gets to step {after.step + 2}"
    old, new = row.baseline.witness, row.candidate.witness
    if old and new and not row.by_tests and stops_earlier(new.path, old.path):
        return f"it fails at an earlier line than on the baseline: {one_line(new.error)}"
    return _exits_early(repro, before, after)


def _exits_early(repro: Repro, before: Evidence, after: Evidence) -> str | None:
    old, new = (
        [rank.frames for rank in run.ranks if rank.ending is Ending.OK and rank.type]
        for run in (before, after)
    )
    for frames in new:
        if not (frames or old):  # before Python 3.12, a `raise SystemExit` leaves none
            return "it raises SystemExit, where the baseline goes on to its end"
        as_before = any(_own(one) == _own(frames) or stops_earlier(one, frames) for one in old)
        if not as_before and (frame := cut_short_at(frames, repro)):
            return f"it exits at {frame.file}:{frame.line}, where the baseline goes on"
    return None


def _went_on(before: Evidence, after: Evidence) -> str | None:
    """Notice one more failure of the repro's own code, which its line hides as `|| true` does."""
    old, own = ([one for one in run.handled if _own(one.path)] for run in (before, after))
    if len(own) <= len(old):
        return _behind_a_failure(after)
    known = {steady(one.error) for one in old}
    failure = next((one for one in own if steady(one.error) not in known), own[-1])
    return f"it goes on after a failure that is new: {one_line(failure.error)}"


def _behind_a_failure(run: Evidence) -> str | None:
    """Notice a line that exits 0 at a failure, as `a && b || true` does."""
    # In a suite, a process that fails is most likely one that a test wants to.
    failed = run.failures if run.cases else [one for one in run.handled if _own(one.path)]
    if failed and run.unreached and not failures(run):
        error = one_line(failed[0].error)
        return f"the line never gets to {_quoted(run.unreached[0])}, after {error}"
    return None


def _stopped(row: Row, repro: Repro, run: Evidence) -> str | None:
    """Say what an old failure, which no `expect` names, keeps from running."""
    failed = [one for one in failures(run) if not is_echo(one)] or failures(run)
    error, package = one_line(failed[0].error, 300), row.candidate.package
    if run.unreached:
        return f"the line stops before {_quoted(run.unreached[0])}, at {error}"
    if run.step + 1 < len(repro.launches()):
        return f"it stops before step {run.step + 2}, at {error}"
    if run.imported == () and not row.by_tests:
        return f"it fails on both sides before it imports {package}: {error}"
    of_tests = {one.frames for one in run.failures}
    for one in (one for one in failed if not (row.by_tests and one.frames in of_tests)):
        if frame := cut_short_at(one.frames if row.by_tests else one.path, repro):
            where = f"{frame.file}:{frame.line}"
            return f"it fails on both sides at {where}, before the rest: {one_line(one.error, 300)}"
    if row.by_tests:
        old = (test for test in row.tests if test.change is CaseChange.STILL_FAILING)
        group = next((test for test in old if test.is_group and row.is_required), None)
        return f"no test in {group.id} runs on either side: {group.error}" if group else None
    # A script may be there to show a known bug. A command is there to work.
    did_work = not repro.command or any(rank.ending is Ending.OK for rank in run.ranks)
    if did_work and all(_may_be_a_known_bug(one, run) for one in failed):
        return None
    return f"it fails on both sides: {error}"


def _may_be_a_known_bug(failure: RankEvidence, run: Evidence) -> bool:
    """Whether the repro's own check failed, or its call of the package."""
    real = failure.real
    if _OF_THE_SET_UP.search(real.type) or not _own(failure.path):
        return False
    if is_own_check(real) or (real.in_repro and real.type in ("Exit", "SystemExit")):
        return True
    homes = tuple(f"site-packages/{name.replace('.', '/')}" for name in run.imported or ())
    inside = [frame for frame in failure.path if frame.file.startswith(homes)]
    return bool(inside) and all(frame.function != "<module>" for frame in inside)


def _own(frames: tuple[Frame, ...]) -> list[tuple[str, int]]:
    return [(frame.file, frame.line) for frame in frames if frame.in_repro]


def _quoted(command: str) -> str:
    return command if command.startswith("the ") else f"`{command}`"
