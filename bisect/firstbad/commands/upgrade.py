"""`upgrade`: the newest versions on which a program still works."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from packaging.requirements import Requirement

from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.lists.limits import in_force, requirements_of
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.text import is_a_python, typed_path
from firstbad.commands.options import Place, UpgradeOptions
from firstbad.commands.parts.hints import Typed
from firstbad.commands.parts.needs import missing_packages
from firstbad.commands.parts.sides import End, day_of, read_side
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.commands.parts.written import pins_file, without_written, write
from firstbad.environments.resolving.resolve import version_of
from firstbad.environments.source.wheels import metadata_of
from firstbad.investigations.core.needs import is_of_the_set_up
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.mixtures.circumstances import spelled_day
from firstbad.investigations.mixtures.sides import Side, probe_side
from firstbad.investigations.mixtures.upgrading.climb import climb
from firstbad.model.answers.upgrade import Upgrade
from firstbad.model.basics.dates import end_of
from firstbad.model.basics.text import one_line, without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.options import kinds
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Outcome, Probe
from firstbad.model.repro import Repro


@checked
def upgrade(
    repro: Place = None, *, good: End, out: Place = None, **options: Unpack[UpgradeOptions]
) -> Upgrade:
    """Find the newest versions on which a program still works, from an environment where it does.

    `good` is one as `culprit` takes it, and `out` a file for the pins. With `compare`, the measure
    has to stay the same too.
    """
    lists = kinds.texts(options.get("requirements") or ())
    path = pins_file(out, [*lists, *([] if is_a_python(Path(str(good))) else [good])])
    # The pins of the good environment are what is to move, even if they are named twice.
    own = [one for one in lists if typed_path(one).resolve() != typed_path(str(good)).resolve()]
    script = without_written(load_repro(repro, {**options, "requirements": own}), [path])
    with wired("upgrade", options) as parts:
        parts.written += filter(None, [path])
        session = parts.session(replace(script, control=()))
        day = parts.settings.as_of or end_of("today", "")
        side = read_side(good, "--good", parts, session.repro)
        if not (session.repro.dependencies or side.requirements):
            raise BadInput("A date needs to know the packages: name them with --with.")
        stated = [] if script.shipped else requirements_of(Path(script.folder))

        def work(session: Session) -> Upgrade:
            start = _good_end(parts, session, side)
            rules = [*_rules(session.repro, side), *in_force(stated, start.locked)]
            return climb(session, start, rules, day)

        _, result = in_a_fitting_setup(
            session, work, lambda found: bool(found.versions) or is_of_the_set_up(found.final)
        )
        if result.versions and result.final and result.final.locked:
            _write_pins(parts, path, result.final.locked)
            return replace(result, **parts.record(script))
        parts.tools.record.raise_if_starved()
        missing = missing_packages(parts, session.repro, result.final) if result.final else []
        result = replace(result, **parts.record(script))
        return replace(
            result, hint=Typed(script, repro, options).after_upgrade(result, good, missing)
        )


def _rules(repro: Repro, side: Side) -> Iterator[str]:
    """List what the good end says beside its pins, and what the user's own wheels require."""
    yield from (loosened(one) if version_of(one) else one for one in side.requirements)
    yield from side.constraints
    for own in map(Requirement, (*repro.dependencies, *side.requirements)):
        if own.url and own.url.startswith("file:") and own.url.endswith(".whl"):
            yield from metadata_of(Candidate(own.name, "", wheel=own.url)).get_all(
                "Requires-Dist", ()
            )


def _good_end(parts: Parts, session: Session, side: Side) -> Probe:
    """If it fails with what its list leaves open as of today, take those as of its newest pin."""
    good = probe_side(session, side, "good")
    pins = [one for one in side.requirements if version_of(one)]
    if good.outcome is Outcome.PASS or (good.locked and len(good.locked.pins) <= len(pins)):
        return good
    if not (day := day_of(pins, parts)) or day >= side.cutoff:
        return good
    dated = probe_side(session, replace(side, cutoff=day), "good")
    if dated.outcome is not Outcome.PASS:
        return good
    session.warn(
        f"What --good leaves open is taken as of {spelled_day(day)}, since with newer ones it is "
        f"`{good.outcome}`: {one_line(good.error)}"
    )
    return dated


def _write_pins(parts: Parts, path: Path | None, lock: Lock) -> None:
    """Leave out what was built from this machine's files, which an installer could not find."""
    if not path:
        return
    local = [pin for pin in lock.pins if (pin.url or "").startswith("file:")]
    if local:
        names = ", ".join(pin.name for pin in local)
        parts.warnings.add(
            f"{path.name} leaves out {names}, which you install from your own files."
        )
    lines = (without_credentials(pin.requirement) for pin in lock.pins if pin not in local)
    write(path, "".join(f"{line}\n" for line in lines).encode())
