"""Find the release that brought a bug, and the one that fixed it.

Each command is a function here. Names load on first use, which keeps the command line and each
probe's supervisor quick to start.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from firstbad.commands.bisect import bisect as bisect
    from firstbad.commands.bundle import bundle as bundle
    from firstbad.commands.culprit import culprit as culprit
    from firstbad.commands.diff import diff as diff
    from firstbad.commands.doctor import doctor as doctor
    from firstbad.commands.gc import gc as gc
    from firstbad.commands.qualify import qualify as qualify
    from firstbad.commands.report import report as report
    from firstbad.commands.repros import list_repros as list_repros
    from firstbad.commands.repros import new as new
    from firstbad.commands.results import results as results
    from firstbad.commands.run import run as run
    from firstbad.commands.shrink import shrink as shrink
    from firstbad.commands.sweep import sweep as sweep
    from firstbad.commands.upgrade import upgrade as upgrade
    from firstbad.commands.why import why as why
    from firstbad.model.answers.bisection import Bisection as Bisection
    from firstbad.model.answers.bisection import Status as Status
    from firstbad.model.answers.bundle import Bundle as Bundle
    from firstbad.model.answers.checkup import Checkup as Checkup
    from firstbad.model.answers.culprits import Culprits as Culprits
    from firstbad.model.answers.culprits import Explanation as Explanation
    from firstbad.model.answers.diff import Diff as Diff
    from firstbad.model.answers.patch import Patch as Patch
    from firstbad.model.answers.qualification import Qualification as Qualification
    from firstbad.model.answers.shrunk import Shrunk as Shrunk
    from firstbad.model.answers.sweep import Sweep as Sweep
    from firstbad.model.answers.upgrade import Upgrade as Upgrade
    from firstbad.model.errors import BadInput as BadInput
    from firstbad.model.errors import FirstbadError as FirstbadError
    from firstbad.model.errors import MachineFault as MachineFault
    from firstbad.model.listener import Listener as Listener
    from firstbad.model.measure import Measure as Measure
    from firstbad.model.packages.candidate import Candidate as Candidate
    from firstbad.model.probe import Outcome as Outcome
    from firstbad.model.probe import Probe as Probe
    from firstbad.model.probe import Role as Role
    from firstbad.model.repro import Repro as Repro

_COMMANDS = (
    "bisect bundle culprit diff doctor gc qualify report results run shrink sweep upgrade why"
)
_HOMES = {name: f"commands.{name}" for name in _COMMANDS.split()}
_HOMES |= dict.fromkeys(["list_repros", "new"], "commands.repros")
_ANSWERS = "Bisection Bundle Checkup Culprits Diff Patch Qualification Shrunk Sweep Upgrade"
_HOMES |= {name: f"model.answers.{name.lower()}" for name in _ANSWERS.split()}
_HOMES |= {name: f"model.{name.lower()}" for name in ("Listener", "Measure", "Probe", "Repro")}
_HOMES |= {"Outcome": "model.probe", "Role": "model.probe", "Status": "model.answers.bisection"}
_HOMES |= {"Candidate": "model.packages.candidate", "Explanation": "model.answers.culprits"}
_HOMES |= dict.fromkeys(["BadInput", "FirstbadError", "MachineFault"], "model.errors")

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'firstbad' has no attribute {name!r}")
        return getattr(importlib.import_module(f"firstbad.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
