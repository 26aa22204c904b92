"""The check before blame on virtual GPUs: may they alone have made the difference?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from firstbad.investigations.core.logs import lines_of
from firstbad.investigations.core.session import Session
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Instrument
from firstbad.oracles.emulation import Audit, Sides, Symptom, at_sight, by_audit, needs_audit

_SLOWDOWN = 10
"""An audited run may take this many times the repro's timeout."""


def doubt(session: Session, good: Probe, bad: Probe, symptom: Symptom | None = None) -> str | None:
    """Say why a change between two probes may be the emulation's, if it may.

    The symptom is by default the later one's failure, or else the measure that is compared.
    """
    symptom = symptom or bad.witness or session.repro.compare
    if not (symptom and good.evidence and bad.evidence and good.locked and bad.locked):
        return None
    before, after = (session.judge.evidence(p.subject) for p in (good, bad))
    has_moved = any(one.package == "torch" for one in good.locked.changes_to(bad.locked))
    sides = Sides(before or [good.evidence], after or [bad.evidence], has_moved)
    if not sides.are_emulated:
        return None
    said = at_sight(sides, symptom)
    if not said and needs_audit(sides, symptom):
        first, second = (_audit(session, probe) for probe in (good, bad))
        said = "their operators could not be compared"
        if first and second:
            said = by_audit(sides, symptom, first, second)
    return said and f"That may be the virtual GPUs' doing: {said.rstrip('.')}."


def without_doubtful(session: Session, probes: Sequence[Probe]) -> list[Probe]:
    """Make skips of each stretch of failures that is in doubt beside the pass next to it."""
    testable = (probe for probe in probes if probe.outcome.testable)
    stretches = [[*some] for _, some in groupby(testable, lambda probe: probe.outcome)]
    for at, stretch in enumerate(stretches):
        if stretch[0].outcome is Outcome.FAIL and stretches[1:]:
            sides = (stretches[at - 1][-1], stretch[0]) if at else (stretches[1][0], stretch[-1])
            if said := doubt(session, *sides):
                session.warn(f"{sides[1].repro}: {sides[1].version} is not blamed. {said}")
                session.prober.excuse(stretch, said)
    return [session.judge.current(p) if p.outcome is Outcome.FAIL else p for p in probes]


def _audit(session: Session, probe: Probe) -> Audit | None:
    """Run it in a session of its own, so that it is no sample."""
    assert probe.locked
    own = session.unmeasured().with_more_time(_SLOWDOWN)
    existing = session.judge.ledger.trial_of(probe.subject).existing
    trial = own.trial(probe.candidate, probe.locked, [Instrument.AUDIT], existing)
    run = own.prober.run(trial, Role.TRACE)
    if run.cached and not any(lines_of(run, "audit")):  # its logs have been cleared away
        run = own.fresh().prober.run(replace(trial, afresh=True), Role.TRACE)
    records = [*lines_of(run, "audit")]
    return Audit.of(records) if records and not run.timed_out else None
