"""What is stored of each answer: enough to write its report without running anything."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from firstbad.indexes import without_credentials
from firstbad.probe.model import Probe
from firstbad.repro.model import File, Repro
from firstbad.signature import is_echo
from firstbad.workspace import Workspace

if TYPE_CHECKING:
    from firstbad.bisection.result import Bisection
    from firstbad.commands.sweep import Sweep


def keep_bisection(workspace: Workspace, repro: Repro, result: Bisection, repo: str | None) -> None:
    sides = {"good": result.good, "bad": result.bad, "fixed": result.fix and result.fix.probe}
    answer = {
        **result.to_dict(),
        **_context(workspace, repro, result.probes),
        "command": "bisect",
        "probes": _probes(result.probes),
        "repo": repo and without_credentials(repo),
        "releases": result.releases,
        "control": result.control and result.control.to_dict(),
        "sides": {name: _side(probe) for name, probe in sides.items() if probe},
    }
    workspace.store.add_answer(
        "bisect --repo" if repo else "bisect", repro.name, repro.origin, answer
    )


def keep_sweep(workspace: Workspace, repros: Sequence[Repro], result: Sweep) -> None:
    counted = _probes(probe for probes in result.outcomes.values() for probe in probes)
    for repro in repros:
        context = _context(workspace, repro, result.probes)
        answer = {**result.to_dict(), **context, "command": "sweep", "probes": counted}
        workspace.store.add_answer("sweep", repro.name, repro.origin, answer)


def _context(workspace: Workspace, repro: Repro, probes: Iterable[Probe]) -> dict[str, Any]:
    files = [
        {
            "name": file.name,
            "text": file.content[:20_000].decode(errors="replace"),
            "whole": not file.source and len(file.content) <= 20_000,
        }
        for file in _shown_files(repro)
    ]
    settings = workspace.settings
    return {
        "script": asdict(replace(repro, files=())) | {"files": files},
        "machine": {
            "platform": f"{sys.platform} {platform.machine()}",
            "gpu": next((p.gpu for p in probes if p.gpu and p.repro == repro.name), None),
            "public_index": workspace.indexes.public,
            "index_url": settings.index_url and without_credentials(settings.index_url),
            "torch_backend": settings.torch_backend,
        },
    }


def _shown_files(repro: Repro) -> list[File]:
    """A command takes its whole folder along; a report shows only the files that it names."""
    words = {word.rpartition("=")[2] for word in (*repro.launcher_args, *repro.command)}
    named = (file for file in repro.files if not repro.command or file.name in words)
    return [file for file in named if file.name != repro.filename and file.name[0] != "/"]


def _probes(probes: Iterable[Probe]) -> list[dict[str, Any]]:
    return [probe.to_dict() | {"traceback": probe.traceback} for probe in probes]


def _side(probe: Probe) -> dict[str, Any]:
    assert probe.locked and probe.evidence
    ranks = [
        {"rank": rank.rank, "error": rank.error, "traceback": rank.traceback, "echo": is_echo(rank)}
        for rank in probe.evidence.ranks
        if rank.failed and rank is not probe.witness
    ]
    return {
        **_probes([probe])[0],
        "step": probe.evidence.step,
        "other_ranks": ranks,
        "pins": probe.locked.versions,
        "source_only": [pin.name for pin in probe.locked.pins if not pin.has_wheel],
        "lock_text": probe.locked.as_requirements(),
    }
