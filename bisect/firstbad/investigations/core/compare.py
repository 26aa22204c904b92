"""Believe a probe, or a change between two, only after the control and the repeats."""

from dataclasses import dataclass

from firstbad.investigations.core.axis import mark_of
from firstbad.investigations.core.session import Session
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.oracle import Checks
from firstbad.search.flaky import Goal, runs_for_a_pass


@dataclass(frozen=True)
class Comparison:
    before: Probe
    after: Probe
    flaky: bool
    """One side gave different outcomes in one environment."""


def compare(session: Session, before: Probe, after: Probe, checks: Checks) -> Comparison:
    """Repeat both sides as `checks` asks, the later one first, and return their outcomes."""
    sides = (after, before)
    for side in sides:
        session.prober.confirm((side, checks))
    flaky = any(len({run.outcome for run in session.judge.runs(side)}) > 1 for side in sides)
    return Comparison(session.judge.current(before), session.judge.current(after), flaky)


def checks_for(session: Session) -> Checks:
    """Ask for repeats of each pass, once any environment has both passed and failed."""
    flaky = list(filter(session.judge.is_flaky, session.judge.probes()))
    return Checks(runs_for_a_pass(list(map(mark_of, flaky)), Goal()) if flaky else 1)


def controlled(session: Session, probe: Probe, passes: int = 1) -> Probe:
    """Run the control of a failure, up to `passes` times. If it fails too, the probe is `other`."""
    if session.judge.current(probe).outcome is Outcome.FAIL:
        session.prober.confirm((probe, Checks(passes, control=True)))
    control = session.judge.control(probe)
    if control and control.outcome is Outcome.FAIL:
        session.warn(
            f"{probe.repro}: on {probe.package} {probe.version} the control fails the same way, "
            "so that failure is not this bug."
        )
    elif control and not control.outcome.testable:
        session.warn(f"The control could not be tested on {control.version}: {control.error}")
    return session.judge.current(probe)


def repeats_of(probe: Probe, seconds: float, fewest: int, most: int) -> Checks:
    """Ask for as many repeats as fit in `seconds`, within bounds."""
    runs = 1 + min(max(int(seconds / max(probe.seconds, 0.001)), fewest), most)
    return Checks(runs, runs)


def both(*probes: Probe) -> str:
    """Show failures side by side: each with its function, and what else lies behind it."""
    shown = []
    for probe in probes:
        assert probe.witness
        real = probe.witness.real
        text = one_line(probe.error, 300)
        if real.frames:
            text += f", in {real.frames[-1].function} ({real.frames[-1].file})"
        if others := [c for c in probe.witness.chain if c != real and c.type != "Exit"]:
            text += f", with {one_line(others[-1].error)}"
        shown.append(f"{probe.version}: {text}.")
    return " ".join(shown)
