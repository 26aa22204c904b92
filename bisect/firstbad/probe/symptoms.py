"""Signs that a failure is the environment's doing, so that another is worth a try. Pure."""

from __future__ import annotations

import re

from firstbad.fingerprint import Fingerprint
from firstbad.probe.model import Probe
from firstbad.signature import Outcome


def misses_setuptools(probe: Probe) -> bool:
    """Before Python 3.12 every venv had it, so packages (triton, for one) use it undeclared."""
    missing = re.search(r"No module named '(setuptools|pkg_resources)'", probe.error or "")
    return bool(missing and probe.locked and probe.locked.python.minor < 12)


def blames_hold(held: Probe, free: Probe) -> bool:
    """A bug may need the held versions, so a pass without them counts only after a bad import."""
    if free.outcome is Outcome.FAIL:
        return not fail_alike(held, free)
    return free.outcome is Outcome.PASS and looks_incompatible(held)


def fail_alike(one: Probe, other: Probe) -> bool:
    return bool(
        one.witness and other.witness and Fingerprint.of(one.witness).matches(other.witness)
    )


def looks_incompatible(probe: Probe) -> bool:
    """Whether it failed as code does on a Python, or beside a package, that it was not made for."""
    rank = probe.witness
    if not rank or not rank.frames:
        return False
    installed = (frame for frame in rank.frames if frame.file.startswith("site-packages/"))
    on_import = any(frame.function == "<module>" for frame in installed)
    in_stdlib = rank.frames[-1].file.startswith("stdlib/")
    gone = re.match(
        r"SyntaxError|\w*(Import|ModuleNotFound)Error|AttributeError: module ", rank.error
    )
    return on_import or in_stdlib or bool(gone)
