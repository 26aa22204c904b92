"""A bad release with some of its definitions as the last good one had them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.definitions import Definition, changed_definitions
from firstbad.investigations.code.order import likeliest_first
from firstbad.investigations.code.splicing import put_back, unified
from firstbad.investigations.code.suspects import Leads, sources, traced
from firstbad.investigations.code.ties import Ties
from firstbad.investigations.core.session import Session
from firstbad.model.packages.candidate import short
from firstbad.model.packages.lock import Edit, Lock
from firstbad.model.probe import Probe, Role


class Reverts:
    """An axis of `search/subset.py`: each set of definitions gives a trial."""

    def __init__(self, session: Session, good: Probe, bad: Probe, leads: Leads) -> None:
        self._session, self._bad = session, bad
        before = traced(session.unmeasured() if session.oracle.compares else session, good)
        executed = _as_sets(before.evidence.executed if before.evidence else {}, leads.executed)
        ran = {*executed[0], *executed[1]}
        # An `__init__.py` that has become empty has no line that runs.
        ran |= {f"{folder}/__init__.py" for file in ran for folder in PurePosixPath(file).parents}
        old, new = (sources(session, one, ran) for one in (good, bad))
        self._new = new
        files = sorted(f for f in old | new if f.endswith(".py") and old.get(f) != new.get(f))
        changed = [one for f in files for one in changed_definitions(f, old.get(f), new.get(f))]
        texts = {f: old.get(f, b"") for f in files}, {f: new.get(f, b"") for f in files}
        self.ties = Ties(changed, texts, executed)
        frames = leads.failing.witness.path if leads.failing.witness else ()
        error = leads.failing.error or ""
        self.definitions = likeliest_first(
            changed, self.ties, executed, leads.suspects, frames, error
        )
        self.tried: dict[str, Lock] = {}
        """Each environment that was asked for, by its id."""

    def lock(self, chosen: Iterable[Definition]) -> Lock:
        """Put these back, each with the names and imports that it needs."""
        assert self._bad.locked
        needed = sorted(self.ties.with_needs(chosen), key=lambda one: one.file)
        edits = (
            Edit(file, put_back([*some], self._new.get(file, b"")))
            for file, some in groupby(needed, lambda one: one.file)
        )
        return replace(self._bad.locked, edits=tuple(edits))

    def probe(self, chosen: Sequence[Definition]) -> Probe:
        # Under a version of its own, so that no table shows the release itself as passing.
        version = short(self._bad.version)
        version += ".patched" if "+" in version else "+patched"
        candidate, lock = replace(self._bad.candidate, version=version), self.lock(chosen)
        self.tried[lock.id] = self._session.trial(candidate, lock).installed
        try:
            return self._session.in_lock(candidate, lock, Role.PATCH, "patched")
        except Unbuildable as failure:
            return self._session.prober.unbuildable(candidate, Role.PATCH, str(failure))

    def diff(self, chosen: Sequence[Definition]) -> str:
        edits = self.lock(chosen).edits
        diffs = (unified(one.file, self._new.get(one.file), one.content) for one in edits)
        return b"".join(diffs).decode(errors="surrogateescape")


def _as_sets(
    before: Mapping[str, Iterable[int]], now: Mapping[str, Iterable[int]]
) -> tuple[dict[str, set[int]], dict[str, set[int]]]:
    return {file: {*before[file]} for file in before}, {file: {*now[file]} for file in now}
