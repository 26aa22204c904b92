"""Trace the first bad release, and compare what ran with the last good one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict

from firstbad.digests import digest
from firstbad.probe.model import Probe
from firstbad.probe.prober import Prober
from firstbad.signature import Outcome
from firstbad.suspects.functions import changed_functions
from firstbad.suspects.rank import Suspect, rank_suspects

KEPT = 20
_TRIES = 5


def find_suspects(prober: Prober, good: Probe, bad: Probe) -> tuple[Suspect, ...]:
    workspace = prober.workspace
    for attempt in range(_TRIES):
        failing = prober.traced(bad, control=False, attempt=attempt)
        if failing.outcome is not Outcome.PASS:
            break
    if not (failing.outcome is Outcome.FAIL and failing.evidence and failing.witness):
        workspace.warn(f"No suspects: under the tracer, {bad.version} is `{failing.outcome}`.")
        return ()
    control = prober.traced(bad, control=True).evidence if prober.repro.control else None
    ran, also = failing.evidence.executed, control.executed if control else None
    key = digest("suspects", good.lock, bad.lock, ran, also, failing.traceback)
    if (memo := workspace.store.memo(key)) is None:
        old, new = (_sources(prober, probe, ran) for probe in (good, bad))
        changed = {
            file: changed_functions(old[file], new[file]) for file in ran if old[file] != new[file]
        }
        memo = [
            asdict(one) for one in rank_suspects(changed, ran, also, failing.witness.frames)[:KEPT]
        ]
        workspace.store.set_memo(key, memo)
    if not memo:
        workspace.warn(
            "No suspects: no Python function that ran has changed. Compiled code may have."
        )
    return tuple(Suspect(**one) for one in memo)


def _sources(prober: Prober, probe: Probe, files: Iterable[str]) -> dict[str, str]:
    assert probe.locked
    with prober.workspace.builder.use(probe.locked, lambda: None) as built:
        paths = {file: built.site / file for file in files}
        return {
            file: path.read_text("utf-8", "replace") if path.is_file() else ""
            for file, path in paths.items()
        }
