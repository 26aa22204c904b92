"""`culprit`: which dependency broke it."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.sides import read_side
from firstbad.commands.options import Place, ScriptOptions
from firstbad.commands.wiring import wired
from firstbad.investigations.culprits import find_culprits
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.culprits import Culprits
from firstbad.model.errors import BadInput

End = str | Path | date


def culprit(
    repro: Place = None, *, good: End, bad: End, **options: Unpack[ScriptOptions]
) -> Culprits:
    """Find the packages, and their releases, that turn a good environment into a bad one.

    Each is a freeze, a requirements file, a uv.lock, a pylock.toml, a virtual environment's
    folder, or a date.
    """
    script = load_repro(repro, options)
    with wired("culprit", options, learn=True) as parts:
        sides = read_side(good, "--good", parts), read_side(bad, "--bad", parts)
        if not script.dependencies and not all(side.requirements for side in sides):
            raise BadInput("A date needs to know the packages: name them with --with.")
        _, result = in_a_fitting_setup(
            parts.planner(script),
            lambda planner: find_culprits(planner, parts.releases, parts.settings.pre, *sides),
            lambda found: found.status.saw_a_change,
        )
        if not result.status.located:
            parts.ledger.raise_if_starved()
        return replace(result, **parts.record(script))
