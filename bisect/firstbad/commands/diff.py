"""`diff`: all that differs between two releases or environments."""

from dataclasses import replace
from typing import Unpack

from firstbad.commands.hints import Typed, tried
from firstbad.commands.inputs.ends import Ends
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.sides import End
from firstbad.commands.inputs.text import writable
from firstbad.commands.inputs.unparse import with_command
from firstbad.commands.options import Place, ScriptOptions
from firstbad.commands.wiring import wired
from firstbad.investigations.diff import diff_of
from firstbad.investigations.differences import measuring
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.diff import Diff, DiffStatus
from firstbad.model.errors import BadInput
from firstbad.model.hint import Hint
from firstbad.reports.diff import page
from firstbad.reports.redact import Redactor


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
        planner = parts.planner(script)
        ends = Ends.read(parts, planner, good, bad)
        planner = replace(measuring(planner), ends=ends.releases)
        _, result = in_a_fitting_setup(
            planner,
            lambda planner: diff_of(
                planner, *(ends.probe(planner, end) for end in ("good", "bad"))
            ),
            lambda found: found.status is not DiffStatus.UNTESTABLE,
        )
        if len(ends.releases) == 2:
            asked = replace(script, good=str(good), bad=str(bad))
            listed = (with_command(one, asked, repro, options) for one in result.differences)
            result = replace(result, differences=tuple(listed))
        result = replace(result, **parts.record(script))
        if result.status not in (DiffStatus.DIFFERENT, DiffStatus.SAME):
            line = Typed(script, repro, options).line("why", good=good, bad=bad)
            result = replace(result, hint=Hint(tried(result.probes), line))
        if target:
            redactor = Redactor((parts.settings.home, parts.settings.cache), script.env)
            target.parent.mkdir(parents=True, exist_ok=True)
            shown = redactor.everything(replace(result, probes=()))
            target.write_text(page(shown), encoding="utf-8")
        return result
