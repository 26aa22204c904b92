"""`diff`: all that differs between two releases or environments."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.sides import is_side, read_side
from firstbad.commands.inputs.text import writable
from firstbad.commands.inputs.unparse import with_command
from firstbad.commands.options import Place, ScriptOptions
from firstbad.commands.wiring import Parts, wired
from firstbad.environments.versions import find
from firstbad.investigations.diff import diff_of
from firstbad.investigations.differences import measuring
from firstbad.investigations.mixtures import probe_side
from firstbad.investigations.planner import Planner
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.candidate import Candidate
from firstbad.model.diff import Diff, DiffStatus
from firstbad.model.errors import BadInput
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import Repro
from firstbad.reports.diff import page
from firstbad.reports.redact import Redactor

End = str | Path | date


def diff(
    repro: Place = None,
    *,
    good: End | None = None,
    bad: End | None = None,
    html: Place = None,
    **options: Unpack[ScriptOptions],
) -> Diff:
    """Compare two releases, or two environments as `culprit` takes them.

    Without ends, the header's are used. `html` is a file to write the plots to.
    """
    script, target = load_repro(repro, options), html and writable(html)
    good, bad = good or script.good, bad or script.bad
    if not (good and bad):
        raise BadInput("diff needs --good and --bad: two releases, or two environments.")
    with wired("diff", options) as parts:
        ends = {"good": good, "bad": bad}
        releases = {n: _release(script, parts, e, n) for n, e in ends.items() if not is_side(e)}
        planner = parts.planner(script)
        named = {name: end for name, end in ends.items() if name not in releases}
        sides = {n: read_side(end, f"--{n}", parts, planner.repro) for n, end in named.items()}

        def probe(planner: Planner, name: str) -> Probe:
            if name in releases:
                return planner.dated(releases[name], Role.SEARCH)
            return probe_side(planner, sides[name], name)

        planner = replace(measuring(planner), ends=[*releases.values()])
        _, result = in_a_fitting_setup(
            planner,
            lambda planner: diff_of(planner, probe(planner, "good"), probe(planner, "bad")),
            lambda found: found.status is not DiffStatus.UNTESTABLE,
        )
        if len(releases) == 2:
            asked = replace(script, good=str(good), bad=str(bad))
            listed = (with_command(one, asked, repro, options) for one in result.differences)
            result = replace(result, differences=tuple(listed))
        result = replace(result, **parts.record(script))
        if target:
            redactor = Redactor((parts.settings.home, parts.settings.cache), script.env)
            target.parent.mkdir(parents=True, exist_ok=True)
            shown = redactor.everything(replace(result, probes=()))
            target.write_text(page(shown), encoding="utf-8")
        return result


def _release(script: Repro, parts: Parts, version: End, name: str) -> Candidate:
    releases = parts.releases.of(script.required_package(), str(version), similar=script.packages)
    return find(releases, str(version), f"--{name}")
