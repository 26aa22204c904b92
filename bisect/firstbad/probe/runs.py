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
from firstbad.execution import gpus
from firstbad.execution.job import INSIDE, Interpreter, Job
from firstbad.execution.variables import passed_on
from firstbad.probe.locking import safe_name, save_lock
from firstbad.probe.memos import unless_it_failed
from firstbad.probe.model import Probe, Role
from firstbad.releases.model import Candidate
from firstbad.repro.model import Repro
from firstbad.signature import Outcome, Signature, judge, machine_fault
from firstbad.workspace import Workspace

_FAULT_RETRIES = 1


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
    def _gpus(self) -> tuple[gpus.Gpu, ...]:
        workspace, has_torch = self.workspace, "torch" in self.lock.versions
        return gpus.plan(workspace.gpus, workspace.settings.device, self.repro.ranks, has_torch)

    @functools.cached_property
    def key(self) -> str:
        """All that can change the result, but for the timeout, which the evidence holds."""
        repro = self.repro
        return digest(
            (repro.filename, repro.code, [(f.name, f.content, f.executable) for f in repro.files]),
            (repro.launches(self.role is Role.CONTROL), repro.launcher, repro.launcher_args),
            (repro.env, repro.pass_env, passed_on(repro, os.environ), repro.ranks),
            (self.candidate.package, self.candidate.version, self.lock.id),
            (self._gpus[0].name if self._gpus else "cpu", _injected_code()),
            *([(repro.command, self.trace)] if repro.command or self.trace else []),
        )

    def probe(self) -> Probe:
        """Raises Unbuildable."""
        save_lock(self.lock, self.candidate, self.workspace.settings.home)
        stored = None if self.workspace.settings.rerun else self._stored()
        build = digest("build", self.lock.id)
        return stored or unless_it_failed(self.workspace, build, self._build_and_run)

    def run_in(self, interpreter: Interpreter) -> Probe:
        workspace = self.workspace
        for _ in range(_FAULT_RETRIES + 1):
            evidence, logs = self._execute(interpreter)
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

    def _build_and_run(self) -> Probe:
        with self.workspace.builder.use(self.lock, lambda: self._stage("installing")) as built:
            probed = built.distributions.get(self.candidate.package)
            interpreter = Interpreter(
                built.python,
                built.site,
                built.bytecode,
                modules=tuple(probed.modules) if probed else (),
                home=built.site,
                has_torch="torch" in built.distributions,
            )
            return self.run_in(interpreter)

    def _execute(self, interpreter: Interpreter) -> tuple[Evidence, Path]:
        workspace, repro, token = self.workspace, self.repro, secrets.token_hex(8)
        name = safe_name(self.candidate.package, self.candidate.version, self.role, token[:8])
        logs = workspace.settings.home / "results" / "logs" / safe_name(repro.name) / name
        if self._gpus:
            self._stage("waiting for GPUs")
        locks = workspace.settings.cache / "locks"
        with gpus.reserve(self._gpus, repro.ranks, locks, workspace.children.pause) as held:
            self._stage("running")
            job = Job(repro, interpreter, logs, token, self.role is Role.CONTROL, held, self.trace)
            return workspace.supervisors.execute(job), logs

    def _judged(self, evidence: Evidence, logs: Path, cached: bool) -> Probe:
        probe = Probe(self.repro.name, self.candidate, self.role, Outcome.OTHER, cached, self.lock)
        return rejudged(
            replace(probe, evidence=evidence, reason=evidence.invalid, logs=logs), self.signature
        )

    def _stage(self, stage: str) -> None:
        self.workspace.listener.working(self.candidate, self.role, stage)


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
