"""A bad release with some of its definitions as the last good one had them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.definitions import Definition, changed_definitions
from firstbad.investigations.code.mending import lacking, missing_name
from firstbad.investigations.code.order import likeliest_first
from firstbad.investigations.code.splicing import put_back, unified
from firstbad.investigations.code.suspects import Leads, sources, traced
from firstbad.investigations.code.ties import Ties
from firstbad.investigations.core.session import Session
from firstbad.model.packages.candidate import short
from firstbad.model.packages.lock import Edit, Lock
from firstbad.model.probe import Probe, Role

_OF_A_MODULE = (".py", "/__init__.py")


class Reverts:
    """An axis of `search/subset.py`: each set of definitions gives a trial."""

    def __init__(self, session: Session, good: Probe, bad: Probe, leads: Leads) -> None:
        self._session, self._good, self._bad = session, good, bad
        self._trying = session.only_guiding().on_a_base()
        before = traced(session.unmeasured() if session.oracle.compares else session, good)
        self._ran = _as_sets(before.evidence.executed if before.evidence else {}, leads.executed)
        error = leads.failing.error or ""
        # An empty file has no line that runs.
        missed = (name.replace(".", "/") for name in re.findall(r"module named '([\w.]+)'", error))
        ran = {
            *self._ran[0],
            *self._ran[1],
            *(name + end for name in missed for end in _OF_A_MODULE),
        }
        ran |= {f"{folder}/__init__.py" for file in ran for folder in PurePosixPath(file).parents}
        self._old: dict[str, bytes] = {}
        self._new: dict[str, bytes] = {}
        self._changed: list[Definition] = []
        self._borrowed: dict[str, str] = {}
        """The package of each file that is not the bad release's."""
        self._read(*(sources(session, one, bad.package, ran) for one in (good, bad)))
        frames = leads.failing.witness.path if leads.failing.witness else ()
        self.definitions = likeliest_first(
            self._changed, self.ties, self._ran, leads.suspects, frames, error
        )
        self._missed = leads.failing.witness and missing_name(leads.failing.witness)
        self.tried: dict[str, Lock] = {}
        """Each environment that was asked for, by its id."""

    def _read(self, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        files = (file for file in old.keys() | new.keys() if file.endswith(".py"))
        for file in sorted(file for file in files if old.get(file) != new.get(file)):
            self._changed += changed_definitions(file, old.get(file), new.get(file))
            self._old[file] = old.get(file, b"")
            self._new |= {file: new[file]} if file in new else {}
        self.ties = Ties(self._changed, (self._old, self._new), self._ran)

    def lacked_by(self, chosen: Sequence[Definition]) -> Definition | None:
        """Guess what a mixture that fails in another way needs besides.

        That may be a name which another package has dropped between the two environments.
        """
        if not (failure := self.probe(chosen).witness):
            return None
        name = missing_name(failure)
        if name and all(one.name != name for one in self._changed):
            self._read_what_defined(name.rpartition(".")[2])
        return lacking(failure, [*self.definitions, *self._changed], chosen)

    def _read_what_defined(self, name: str) -> None:
        assert self._good.locked and self._bad.locked
        defines = re.compile(rf"(?m)^\s*(def|class) {name}\b".encode())
        for moved in self._good.locked.changes_to(self._bad.locked):
            old = sources(self._session, self._good, moved.package)
            old = {f: old[f] for f in old.keys() - self._old.keys() if defines.search(old[f])}
            if moved.package != self._bad.package:
                self._borrowed |= dict.fromkeys(old, moved.package)
            if old:
                self._read(old, sources(self._session, self._bad, moved.package, old))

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
            return self._trying.in_lock(candidate, lock, Role.PATCH, "patched")
        except Unbuildable as failure:
            return self._session.prober.unbuildable(candidate, Role.PATCH, str(failure))

    def with_the_missed(self, chosen: Sequence[Definition]) -> list[Definition]:
        """Add what the bug's error says is missing, if that has only come back as their need."""
        missed = [one for one in self.ties.with_needs(chosen) if one.name == self._missed]
        return [*dict.fromkeys([*chosen, *missed[:1]])]

    def others_in(self, chosen: Sequence[Definition]) -> list[str]:
        """Name the other packages that it edits."""
        files = (edit.file for edit in self.lock(chosen).edits)
        return sorted({self._borrowed[file] for file in files if file in self._borrowed})

    def diff(self, chosen: Sequence[Definition]) -> str:
        edits = self.lock(chosen).edits
        diffs = (unified(one.file, self._new.get(one.file), one.content) for one in edits)
        return b"".join(diffs).decode(errors="surrogateescape")


def _as_sets(
    before: Mapping[str, Iterable[int]], now: Mapping[str, Iterable[int]]
) -> tuple[dict[str, set[int]], dict[str, set[int]]]:
    return {file: {*before[file]} for file in before}, {file: {*now[file]} for file in now}
