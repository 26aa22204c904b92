"""Find the release that brought a bug, and the one that fixed it.

Each command is a function here. Names load on first use, which keeps the command line and each
probe's supervisor quick to start.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from firstbad.bisection.result import Bisection as Bisection
    from firstbad.commands.bisect import bisect as bisect
    from firstbad.commands.culprit import culprit as culprit
    from firstbad.commands.gc import gc as gc
    from firstbad.commands.list_repros import list_repros as list_repros
    from firstbad.commands.new import new as new
    from firstbad.commands.qualify import qualify as qualify
    from firstbad.commands.report import report as report
    from firstbad.commands.results import results as results
    from firstbad.commands.run import run as run
    from firstbad.commands.sweep import Sweep as Sweep
    from firstbad.commands.sweep import sweep as sweep
    from firstbad.culprits.result import Culprits as Culprits
    from firstbad.errors import BadInput as BadInput
    from firstbad.errors import FirstbadError as FirstbadError
    from firstbad.errors import MachineFault as MachineFault
    from firstbad.listener import Listener as Listener
    from firstbad.probe.model import Probe as Probe
    from firstbad.qualification.result import Qualification as Qualification
    from firstbad.repro.model import Repro as Repro
    from firstbad.search.steps import Status as Status
    from firstbad.signature import Outcome as Outcome

_HOMES = {
    "BadInput": "errors",
    "Bisection": "bisection.result",
    "Culprits": "culprits.result",
    "FirstbadError": "errors",
    "Listener": "listener",
    "MachineFault": "errors",
    "Outcome": "signature",
    "Probe": "probe.model",
    "Qualification": "qualification.result",
    "Repro": "repro.model",
    "Status": "search.steps",
    "Sweep": "commands.sweep",
    "bisect": "commands.bisect",
    "culprit": "commands.culprit",
    "gc": "commands.gc",
    "list_repros": "commands.list_repros",
    "new": "commands.new",
    "qualify": "commands.qualify",
    "report": "commands.report",
    "results": "commands.results",
    "run": "commands.run",
    "sweep": "commands.sweep",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'firstbad' has no attribute {name!r}")
        return getattr(importlib.import_module(f"firstbad.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
