"""Trace the first bad release, and compare what ran with the last good one."""

from collections.abc import Iterable
from dataclasses import asdict, replace

from firstbad.environments.building.build import Builder
from firstbad.investigations.code.functions import changed_functions
from firstbad.investigations.code.rank import missed, rank_suspects
from firstbad.investigations.core.ledger import MORE_TIME
from firstbad.investigations.core.planner import Planner
from firstbad.model.answers.bisection import Suspect
from firstbad.model.basics.digests import digest
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.model.trial import Instrument
from firstbad.oracles.oracle import Checks

KEPT = 20
_TRIES = 5


def find_suspects(
    planner: Planner, builder: Builder, good: Probe, bad: Probe
) -> tuple[Suspect, ...]:
    ledger, repro, store = planner.ledger, planner.repro, planner.ledger.runner.store
    assert bad.locked
    # Tracing is slow, but a hang has shown all that it will by the usual timeout.
    slower = repro if bad.timed_out else replace(repro, timeout=repro.timeout * MORE_TIME)
    if repro.compare:  # under the tracer it is only to run, and not to be measured
        ledger, slower = ledger.fresh(learn=False), replace(slower, compare=None)
    trial = ledger.runner.trial(slower, bad.candidate, bad.locked, [Instrument.TRACE])
    failing = ledger.run(trial, Role.TRACE)
    ledger.confirm((failing, Checks(passes=1 if repro.compare else _TRIES)))
    failing = ledger.current(failing)
    if not (
        failing.outcome is (Outcome.PASS if repro.compare else Outcome.FAIL) and failing.evidence
    ):
        ledger.warn(f"No suspects: under the tracer, {bad.version} is `{failing.outcome}`.")
        return ()
    control = ledger.again(failing, control=True).evidence if repro.control else None
    ran, also = failing.evidence.executed, control.executed if control else None
    path = failing.witness.path if failing.witness else ()
    # Code that Cython has compiled escapes the tracer, but has frames, and often its source too.
    for frame in path:
        top, _, file = frame.file.partition("/")
        if top == "site-packages" and name_of(file.partition("/")[0]) == bad.package:
            ran = ran | {file: sorted({*ran.get(file, ()), frame.line})}
    key = digest("suspects", good.lock, bad.lock, ran, also, failing.traceback)
    if (memo := store.memo(key)) is None:
        old, new = (_sources(builder, probe, ran) for probe in (good, bad))
        changed = {f: changed_functions(old[f], new[f]) for f in ran if old[f] != new[f]}
        ranked = rank_suspects(changed, ran, also, path, failing.error or "")
        ranked[:0] = [
            one for f in changed for one in missed(f, old[f], new[f], failing.error or "")
        ]
        store.set_memo(key, memo := [asdict(one) for one in ranked[:KEPT]])
    if not memo:
        ledger.warn("No suspects: no Python function that ran has changed. Compiled code may have.")
    return tuple(Suspect(**one) for one in memo)


def _sources(builder: Builder, probe: Probe, files: Iterable[str]) -> dict[str, str]:
    assert probe.locked
    with builder.use(probe.locked, lambda: None) as built:
        paths = {file: built.site / file for file in files}
        return {
            file: path.read_text("utf-8", "replace") if path.is_file() else ""
            for file, path in paths.items()
        }
