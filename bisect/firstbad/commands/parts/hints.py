"""At a dead end, say what was tried, and write the command line to run next."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version

from firstbad.commands.inputs.defaults import without_defaults
from firstbad.commands.inputs.table import COMMANDS
from firstbad.commands.options import Place
from firstbad.investigations.mixtures.circumstances import spelled_day
from firstbad.model.answers.bisection import Bisection, Status
from firstbad.model.answers.culprits import Culprits, Explanation
from firstbad.model.answers.upgrade import Upgrade
from firstbad.model.basics.text import without_credentials
from firstbad.model.measure import Measure
from firstbad.model.options import kinds
from firstbad.model.probe import Hint, Probe
from firstbad.model.repro import Repro
from firstbad.model.secrets.given import masked
from firstbad.model.secrets.vault import Vault
from firstbad.reports import facts
from firstbad.reports.answer import ShownProbe
from firstbad.reports.recipes import with_variables

_NOT_REPEATED = ("listener", "rerun", "good", "bad")


@dataclass(frozen=True)
class Typed:
    """What the user asked for, to be asked again of another command."""

    script: Repro
    repro: Place
    options: Mapping[str, Any]

    def line(self, command: str, **changed: Any) -> str:
        kept = {name: value for name, value in self.options.items() if name not in _NOT_REPEATED}
        words = ["firstbad", command, *([str(self.repro)] if self.repro else [])]
        rows = COMMANDS[command].keywords
        for name, value in (kept | changed).items():
            words += map(without_credentials, rows[name].words(value) if name in rows else ())
        words += without_defaults()
        secrets = Vault(self.script).names
        hidden = {value: f"${name}" for value, name in secrets.items()}
        return with_variables(shlex.join(masked(w, hidden) for w in words), secrets.values())

    def adding(self, packages: Sequence[str]) -> dict[str, list[str]]:
        """Return the option that adds packages to those that the user has named."""
        return {"dependencies": [*kinds.texts(self.options.get("dependencies") or ()), *packages]}

    def after_run(self, probe: Probe, in_env: Place, missing: Sequence[str]) -> Hint | None:
        if probe.outcome.testable:
            return None
        if in_env:
            line = self.line("why", in_env=in_env)
        elif missing:
            line = self.line("run", version=probe.version, **self.adding(missing))
        else:
            line = self.line("why", bad=probe.version)
        return Hint(tried([probe]), line)

    def after_bisect(
        self, result: Bisection, max_runs: int, repo: Place, missing: Sequence[str]
    ) -> Hint | None:
        if result.status in (Status.FOUND, Status.FIXED, Status.NOT_FIXED):
            return None
        ends = {name: self.options.get(name) for name in ("good", "bad")}
        if missing:
            line = self.line("bisect", **ends, repo=repo, **self.adding(missing))
        elif result.needs:
            line = self.line("why", good=result.needs, bad="latest")
        elif result.status is Status.INCONCLUSIVE and (result.confidence or self.script.compare):
            line = self.line("bisect", **ends, repo=repo, max_runs=2 * max_runs)
        elif repo:
            line = self.line("why")
        elif result.status is Status.RANGE:
            line = self.line("run", version=result.candidates[0])
        elif result.status is Status.CONTROL_FAILED and result.bad:
            line = self.line("run", version=result.bad.version, args=self.script.launches(True)[0])
        else:
            line = self.line("why", **ends)
        return Hint(tried(result.probes), line)

    def after_culprit(
        self, result: Culprits, good: object, bad: object, missing: Sequence[str]
    ) -> Hint | None:
        if result.status is Status.FOUND:
            return None
        if missing:
            line = self.line("culprit", good=good, bad=bad, **self.adding(missing))
        elif result.status is Status.NOT_REPRODUCED:
            line = self.line("why", good=good, bad=bad)
        else:
            line = self.line("why", bad=bad)
        return Hint(tried(result.probes), line)

    def after_upgrade(self, result: Upgrade, good: object, missing: Sequence[str]) -> Hint:
        line = self.line("why", bad=good)
        if missing:
            line = self.line("upgrade", good=good, **self.adding(missing))
        return Hint(tried(result.probes), line)

    def after_why(
        self, result: Explanation, ends: Mapping[str, object], missing: Sequence[str]
    ) -> Hint:
        """Ask for what only the user knows."""
        if missing:
            line = self.line("why", **ends, **self.adding(missing))
        elif result.bad and "pass --architecture" in (result.bad.error or ""):
            line = self.line("why", **ends, architecture="ITS_MODEL_TYPE")
        elif result.cures and result.cures[0].kind == "upgrade":
            cure = result.cures[0]
            line = self.line("why", package=cure.package, good=cure.version, bad="latest")
        elif result.status is Status.NO_GOOD:
            line = self.line("why", bad=ends["bad"], good="A_FREEZE_THAT_WORKED")
        elif self.options.get("issue") and not ends["bad"]:
            line = self.line("why", good=ends["good"], bad="THE_REPORTERS_FREEZE_OR_DATE")
        else:
            line = self.line("why", good=ends["good"], in_env="THE_PYTHON_IT_BROKE_IN")
        return Hint(tried(result.probes), line)

    def with_command(self, measure: Measure, good: object, bad: object) -> Measure:
        """Give a difference the line that bisects it, unless it is a cost that has fallen."""
        if measure.has_fallen:
            return measure
        is_a_failure = measure.name == "outcome"
        bug = {"compare": None} if is_a_failure else {"compare": measure.name, "expect": None}
        # The line is stored and may be published, so it names no other machine.
        line = self.line("bisect", good=good, bad=bad, **bug, ray=None, exec_prefix=None)
        return replace(measure, command=line)

    def towards_a_report(self) -> tuple[str, str]:
        name = self.options.get("issue") or self.repro or self.script.filename or self.script.name
        return self.line("shrink", out="small"), self.report(str(name))

    def report(self, name: str) -> str:
        return replace(self, repro=name).line("report", bundle="bundle")


def tried(probes: Sequence[Probe]) -> str:
    locks = [probe.locked for probe in probes if probe.locked]
    if not locks:
        return "no environment could be made"
    pythons = sorted({lock.python.version.rstrip("+") for lock in locks}, key=Version)
    days = sorted({spelled_day(lock.cutoff) for lock in locks if lock.cutoff})
    dates = f"packages as of {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else ""
    devices = sorted({facts.device(ShownProbe.of(probe)) for probe in probes if probe.evidence})
    said = [f"Python {facts.listed(pythons)}", dates, devices and f"on {facts.listed(devices)}"]
    return "; ".join(str(part) for part in said if part)
