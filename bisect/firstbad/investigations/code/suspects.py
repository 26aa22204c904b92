"""Trace the first bad release, and compare what ran with the last good one."""

from collections.abc import Iterable
from dataclasses import asdict

from firstbad.investigations.code.functions import changed_functions
from firstbad.investigations.code.rank import missed, rank_suspects
from firstbad.investigations.core.prober import MORE_TIME
from firstbad.investigations.core.session import Session
from firstbad.model.answers.bisection import Suspect
from firstbad.model.basics.digests import digest
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.model.trial import Instrument
from firstbad.oracles.oracle import Checks

KEPT = 20
_TRIES = 5


def find_suspects(session: Session, good: Probe, bad: Probe) -> tuple[Suspect, ...]:
    assert bad.locked
    repro, store = session.repro, session.runner.store
    wanted, checks = Outcome.FAIL, Checks(passes=_TRIES)
    if session.oracle.compares:
        session, wanted, checks = session.unmeasured(), Outcome.PASS, Checks()
    # Tracing is slow, but a hang has shown all that it will by the usual timeout.
    slower = session if bad.timed_out else session.with_more_time(MORE_TIME)
    trial = slower.trial(bad.candidate, bad.locked, [Instrument.TRACE])
    failing = session.prober.believed(session.prober.run(trial, Role.TRACE), checks)
    if not (failing.outcome is wanted and failing.evidence):
        session.warn(f"No suspects: under the tracer, {bad.version} is `{failing.outcome}`.")
        return ()
    control = session.prober.again(failing, control=True).evidence if repro.control else None
    ran, also = failing.evidence.executed, control.executed if control else None
    path = failing.witness.path if failing.witness else ()
    # Code that Cython has compiled escapes the tracer, but has frames, and often its source too.
    for frame in path:
        top, _, file = frame.file.partition("/")
        if top == "site-packages" and name_of(file.partition("/")[0]) == bad.package:
            ran = ran | {file: sorted({*ran.get(file, ()), frame.line})}
    key = digest("suspects", good.lock, bad.lock, ran, also, failing.traceback)
    if (memo := store.memo(key)) is None:
        old, new = (_sources(session, probe, ran) for probe in (good, bad))
        changed = {f: changed_functions(old[f], new[f]) for f in ran if old[f] != new[f]}
        ranked = rank_suspects(changed, ran, also, path, failing.error or "")
        ranked[:0] = [
            one for f in changed for one in missed(f, old[f], new[f], failing.error or "")
        ]
        store.set_memo(key, memo := [asdict(one) for one in ranked[:KEPT]])
    if not memo:
        session.warn(
            "No suspects: no Python function that ran has changed. Compiled code may have."
        )
    return tuple(Suspect(**one) for one in memo)


def _sources(session: Session, probe: Probe, files: Iterable[str]) -> dict[str, str]:
    assert probe.locked
    installed = session.trial(probe.candidate, probe.locked).installed
    with session.tools.builder.use(installed, lambda: None) as built:
        paths = {file: built.site / file for file in files}
        return {
            file: path.read_text("utf-8", "replace") if path.is_file() else ""
            for file, path in paths.items()
        }
