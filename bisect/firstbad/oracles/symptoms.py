"""Signs that a failure is the environment's doing, so that another is worth a try."""

import re
from collections.abc import Iterable

from firstbad.model.evidence import RankEvidence
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.fingerprint import Fingerprint


def misses_setuptools(probe: Probe) -> bool:
    """Whether it lacks setuptools, which every venv had before Python 3.12."""
    missing = re.search(r"No module named '(setuptools|pkg_resources)'", probe.error or "")
    return bool(missing and probe.locked and probe.locked.python.minor < 12)


def blames_hold(held: Probe, free: Probe) -> bool:
    """Whether a failure is the doing of the held versions, by a run without them."""
    if free.outcome is Outcome.FAIL:
        return not fail_alike(held, free)
    # A bug may need the held versions, so a pass without them counts only after a bad import.
    return free.outcome is Outcome.PASS and looks_incompatible(held)


def clears(probe: Probe, held: Iterable[str]) -> bool:
    """Whether an error has nothing to do with a held torch, of which each other takes 5 GB."""
    rank = probe.witness
    if [*held] != ["torch"] or not (rank and rank.real.frames) or looks_incompatible(probe):
        return False
    last = rank.real.frames[-1]
    # A tensor's methods and torch's operators have no frames, and mostly raise these.
    is_of_an_operator = not re.search(r"\b(raise|assert)\b", last.code) and rank.real.type.endswith(
        ("RuntimeError", "NotImplementedError")
    )
    words = " ".join([last.file, last.code, *(cause.error for cause in rank.chain)])
    return not (is_of_an_operator or re.search(r"(?i)torch|tensor|cuda|signal|timeout", words))


def fail_alike(one: Probe, other: Probe) -> bool:
    first, second = one.witness, other.witness
    return bool(first and second and Fingerprint.of(first).matches(second))


def looks_incompatible(probe: Probe) -> bool:
    """Whether it failed as code does on a Python, or beside a package, that it was not made for."""
    rank = probe.witness
    if not rank or not rank.path:
        return False
    in_stdlib = rank.path[-1].file.startswith("stdlib/") and not rank.real.in_repro
    gone = r"SyntaxError|\w*(Import|ModuleNotFound)Error|AttributeError: module "
    return fails_on_import(rank) or in_stdlib or bool(re.match(gone, rank.error))


def fails_on_import(rank: RankEvidence) -> bool:
    """Whether an installed package failed while it was being imported."""
    installed = (frame for frame in rank.path if frame.file.startswith("site-packages/"))
    return any(frame.function == "<module>" for frame in installed)


def met_a_gap(probe: Probe) -> bool:
    """Whether it needs a GPU, or a real one, which no other environment will change."""
    return probe.outcome is Outcome.SKIP and str(probe.error).startswith("Skip: needs a")


def wants_more_gpus(probe: Probe, has: int) -> bool:
    """Whether a single process failed for want of a GPU, or of one more."""
    error = probe.error or ""
    if not has:
        return error.startswith("Skip: needs a GPU")
    return bool(re.search(r"invalid device ordinal|Invalid device id|You requested gpu", error))
