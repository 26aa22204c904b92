"""Tell a failure of the set-up from a bug: it is a bug only if another environment is rid of it."""

from collections.abc import Iterable
from dataclasses import replace

from firstbad.investigations.core.modules import package_for
from firstbad.investigations.core.session import Session
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import RankEvidence
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.lacks import lack_of
from firstbad.oracles.tests import WHOLE, passes


def is_in_doubt(session: Session, probe: Probe) -> bool:
    """Whether its failure was kept from being learned, since it lacked something."""
    is_other = session.judge.current(probe).outcome is Outcome.OTHER
    return session.oracle.learning and is_other and bool(lack_of(probe.witness))


def is_of_the_set_up(probe: Probe | None) -> bool:
    """Whether it lacks something, or cannot be built, which no other number of GPUs will mend."""
    return bool(probe and (lack_of(probe.witness) or probe.outcome is Outcome.UNBUILDABLE))


def vetted(session: Session, bad: Probe, others: Iterable[Probe]) -> str | None:
    """Learn a failure in doubt, if one of the other runs is rid of it. Else say what it lacks."""
    assert bad.witness
    for other in others:
        gets_to_its_tests = other.evidence and passes(other.evidence, WHOLE)
        if (
            other.outcome is Outcome.PASS
            or gets_to_its_tests
            or is_rid_of(bad.witness, other.witness, other)
        ):
            accepted(session, bad)
            return None
    return of_the_set_up(bad.witness)


def is_rid_of(failure: RankEvidence | None, theirs: RankEvidence | None, other: Probe) -> bool:
    """Whether a run that fails too has the package of a module that a failure lacks."""
    lack = lack_of(failure)
    has_it = lack and other.locked and package_for(lack.module) in other.locked.versions
    return bool(has_it and theirs and lack_of(theirs) != lack)


def accepted(session: Session, probe: Probe) -> Probe:
    """Learn its failure, also one that is in doubt."""
    is_doubted = probe.outcome is Outcome.OTHER and lack_of(probe.witness)
    session.prober.learn(replace(probe, outcome=Outcome.FAIL) if is_doubted else probe)
    return session.judge.current(probe)


def of_the_set_up(failure: RankEvidence) -> str | None:
    """Word a failure that no release was seen to bring, if it lacks something."""
    if not (lack := lack_of(failure)):
        return None
    what = {
        "module": f"It imports {lack.module}, which nothing installs",
        "file": "It needs a file that is not there",
        "download": "A download is refused",
    }[lack.kind]
    return (
        f"{what}, so nothing is blamed: {one_line(failure.error, 300).rstrip('.')}. "
        "If that is the bug, name it in --expect."
    )


def too_new(bad: Probe, release: str, needed: str) -> str:
    """Word a failure that no release before `needed` is free of."""
    return (
        f"{bad.repro} is too new for {release}, so nothing is blamed: "
        f"{one_line(bad.error, 300).rstrip('.')}. It gets past that from {needed} on."
    )
