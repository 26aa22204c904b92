"""One run of a repro in one lock: from the store if it is there, else for real."""

from __future__ import annotations

import functools
import os
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firstbad.digests import digest
from firstbad.environments.lock import Lock
from firstbad.errors import MachineFault
from firstbad.evidence import Evidence
from firstbad.execution.job import INSIDE, Interpreter
from firstbad.execution.variables import passed_on
from firstbad.machines.model import Order
from firstbad.probe.locking import safe_name, save_lock
from firstbad.probe.memos import unless_it_failed
from firstbad.probe.model import Probe, Role
from firstbad.releases.model import Candidate
from firstbad.repro.model import Repro
from firstbad.signature import Outcome, Signature, judge, machine_fault
from firstbad.workspace import Workspace


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    repro: Repro
    signature: Signature
    candidate: Candidate
    lock: Lock
    role: Role
    attempt: int = 0
    """Which run of this very thing it is. Repeats are stored apart, so that they replay too."""
    trace: bool = False

    @functools.cached_property
    def _gpu(self) -> str | None:
        return self.workspace.machines.gpu(self.repro.ranks, "torch" in self.lock.versions)

    @functools.cached_property
    def key(self) -> str:
        """All that can change the result, but for the timeout, which the evidence holds."""
        repro = self.repro
        return digest(
            (repro.filename, repro.code, [(f.name, f.content, f.executable) for f in repro.files]),
            (repro.launches(self.role is Role.CONTROL), repro.launcher, repro.launcher_args),
            (repro.env, repro.pass_env, passed_on(repro, os.environ), repro.ranks),
            (self.candidate.package, self.candidate.version, self.lock.id),
            (self._gpu or "cpu", _injected_code(), self.workspace.settings.plain),
            *([(repro.command, self.trace)] if repro.command or self.trace else []),
        )

    def probe(self) -> Probe:
        """Raises Unbuildable."""
        save_lock(self.lock, self.candidate, self.workspace.settings.home)
        stored = None if self.workspace.settings.rerun else self._stored()
        build = digest("build", self.lock.id, *filter(None, [self.workspace.settings.ray]))
        return stored or unless_it_failed(self.workspace, build, self.run_in)

    def prepare(self) -> None:
        """Build its environment ahead of time, unless it will not be needed."""
        workspace = self.workspace
        stored = not workspace.settings.rerun and workspace.store.find_probes(self.key, 0)
        if workspace.machines.builds_here and not stored:
            workspace.builder.prepare(self.lock)

    def run_in(self, existing: Interpreter | None = None) -> Probe:
        workspace = self.workspace
        # After a fault it runs alone, as the memory may have gone to its neighbours.
        for alone in (False, True):
            evidence, logs = self._execute(existing, alone)
            fault = machine_fault(evidence, self.signature)
            if not fault:
                probe = self._judged(evidence, logs, cached=False)
                row = table_row(probe, self.signature, workspace.settings.home)
                workspace.store.add_probe(self.key, self.attempt, row, evidence.to_dict())
                return probe
        raise MachineFault(
            f"{self.candidate.package} {self.candidate.version}: {fault} That is taken for a "
            f"fault of the machine; if it is the bug, name it in `expect`. Logs: {logs}"
        )

    def _stored(self) -> Probe | None:
        repro, store, home = self.repro, self.workspace.store, self.workspace.settings.home
        for stored in store.find_probes(self.key, self.attempt):
            evidence = Evidence.from_dict(stored.evidence or {})
            if evidence.holds_for(repro.timeout) and not machine_fault(evidence, self.signature):
                evidence = evidence.renumbered(repro.filename, repro.header_lines[1])
                probe = self._judged(evidence, home / (stored.logs or ""), cached=True)
                store.rejudge(stored.id, table_row(probe, self.signature, home))
                return probe
        return None

    def _execute(self, existing: Interpreter | None, alone: bool) -> tuple[Evidence, Path]:
        workspace, repro, package = self.workspace, self.repro, self.candidate.package
        name = safe_name(package, self.candidate.version, self.role, secrets.token_hex(4))
        order = Order(
            repro,
            self.lock,
            package,
            workspace.settings.home / "results" / "logs" / safe_name(repro.name) / name,
            passed_on(repro, os.environ),
            gpu=self._gpu,
            control=self.role is Role.CONTROL,
            trace=self.trace,
            plain=workspace.settings.plain,
            alone=alone,
            existing=existing,
        )
        return workspace.machines.execute(order, self._stage), order.logs

    def _judged(self, evidence: Evidence, logs: Path, cached: bool) -> Probe:
        probe = Probe(self.repro.name, self.candidate, self.role, Outcome.OTHER, cached, self.lock)
        return rejudged(
            replace(probe, evidence=evidence, reason=evidence.invalid, logs=logs), self.signature
        )

    def _stage(self, stage: str) -> None:
        self.workspace.listener.working(self.candidate, self.role, stage)
        if stage in ("running", "submitted") and not self.workspace.settings.plain:
            self.workspace.background.start()


def rejudged(probe: Probe, signature: Signature) -> Probe:
    if not probe.evidence:
        return probe
    judgement = judge(probe.evidence, signature)
    return replace(probe, outcome=judgement.outcome, witness=judgement.witness)


def unbuildable(
    workspace: Workspace, repro: Repro, candidate: Candidate, role: Role, reason: str
) -> Probe:
    """Nothing ran. The table still gets a row, once."""
    key = digest("unbuildable", repro.name, candidate.package, candidate.version, reason)
    known = bool(workspace.store.find_probes(key, 0)) and not workspace.settings.rerun
    probe = Probe(repro.name, candidate, role, Outcome.UNBUILDABLE, known, reason=reason)
    if not known:
        row = table_row(probe, Signature(repro.expect, repro.expect_in), workspace.settings.home)
        workspace.store.add_probe(key, 0, row, None)
    return probe


def table_row(probe: Probe, signature: Signature, home: Path) -> dict[str, Any]:
    logs = probe.logs and str(probe.logs.relative_to(home))
    return probe.to_dict() | {
        "signature": str(signature),
        "logs": logs,
        "traceback": probe.traceback,
    }


@functools.cache
def _injected_code() -> str:
    """The version of the emulation and the capture: a digest of their source."""
    return digest([path.read_bytes() for path in sorted(INSIDE.rglob("*.py"))])
