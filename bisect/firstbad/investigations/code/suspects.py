"""Trace the first bad release, and compare what ran with the last good one."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from firstbad.environments.contents import files_of
from firstbad.investigations.code.functions import changed_functions
from firstbad.investigations.code.rank import Executed, missed, rank_suspects
from firstbad.investigations.core.prober import MORE_TIME
from firstbad.investigations.core.session import Session
from firstbad.model.answers.bisection import Suspect
from firstbad.model.basics.digests import digest
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.model.trial import Beside, Instrument, Trial
from firstbad.oracles.oracle import Checks
from firstbad.trials.ahead import Guess

KEPT = 20
_TRIES = 5


@dataclass(frozen=True)
class Leads:
    suspects: tuple[Suspect, ...]
    """All of them, of which an answer keeps the first."""
    executed: Executed
    failing: Probe
    """The traced run."""


def find_leads(session: Session, good: Probe, bad: Probe) -> Leads | None:
    repro, store = session.repro, session.runner.store
    wanted, checks = Outcome.FAIL, Checks(passes=_TRIES)
    if session.oracle.compares:
        session, wanted, checks = session.unmeasured(), Outcome.PASS, Checks()
    failing = session.prober.believed(traced(session, bad), checks)
    if not (failing.outcome is wanted and failing.evidence):
        session.warn(f"No suspects: under the tracer, {bad.version} is `{failing.outcome}`.")
        return None
    control = session.prober.again(failing, control=True).evidence if repro.control else None
    ran, also = failing.evidence.executed, control.executed if control else None
    path = failing.witness.path if failing.witness else ()
    # Code that Cython has compiled escapes the tracer, but has frames, and often its source too.
    for frame in path:
        top, _, file = frame.file.partition("/")
        if top == "site-packages" and name_of(file.partition("/")[0]) == bad.package:
            ran = ran | {file: sorted({*ran.get(file, ()), frame.line})}
    key = digest("leads", good.lock, bad.lock, ran, also, failing.traceback)
    if (memo := store.memo(key)) is None:
        old, new = (
            {file: found.get(file, b"").decode(errors="replace") for file in ran}
            for found in (sources(session, probe, bad.package, ran) for probe in (good, bad))
        )
        changed = {f: changed_functions(old[f], new[f]) for f in ran if old[f] != new[f]}
        ranked = rank_suspects(changed, ran, also, path, failing.error or "")
        ranked[:0] = [
            one for f in changed for one in missed(f, old[f], new[f], failing.error or "")
        ]
        store.set_memo(key, memo := [asdict(one) for one in ranked])
    if not memo:
        session.warn(
            "No suspects: no Python function that ran has changed. Compiled code may have."
        )
    return Leads(tuple(Suspect(**one) for one in memo), ran, failing)


def traced(session: Session, probe: Probe) -> Probe:
    """It only orders a search, so it may run beside another."""
    return session.prober.run(replace(_trace_of(session, probe), beside=Beside.ANY), Role.TRACE)


def expect_trace(session: Session, probe: Probe) -> None:
    if not session.oracle.compares:
        trial = session.prober.upcoming(_trace_of(session, probe))
        session.runner.expect([Guess(trial.subject, lambda: trial, lasts=True)])


def _trace_of(session: Session, probe: Probe) -> Trial:
    assert probe.locked
    # Tracing is slow, but a hang has shown all that it will by the usual timeout.
    slower = session if probe.timed_out else session.with_more_time(MORE_TIME)
    return slower.trial(probe.candidate, probe.locked, [Instrument.TRACE])


def sources(
    session: Session, probe: Probe, package: str, files: Collection[str] | None = None
) -> dict[str, bytes]:
    """Read a package's Python files, or those among `files`. A run may name any path."""
    assert probe.locked
    installed = session.trial(probe.candidate, probe.locked).installed
    with session.tools.builder.use(installed, lambda: None) as built:
        own = files_of(built.site, package)
        own = [file for file in own if (file.endswith(".py") if files is None else file in files)]
        return {file: path.read_bytes() for file in own if (path := built.site / file).is_file()}
