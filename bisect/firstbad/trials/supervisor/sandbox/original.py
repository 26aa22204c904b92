"""The user's folder, of which a probe runs in a copy. Keep that from changing what it does."""

import contextlib
import os

from firstbad.model.basics.paths import is_below
from firstbad.trials import opened
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.sandbox.seen import Barrier, Denial, Seen


class Original:
    def __init__(self, plan: Plan) -> None:
        self._folder, self._scratch = plan.original, plan.scratch
        self._copy = f"{plan.scratch}/work"

    def lend(self, path: str, seen: Seen) -> None:
        """Link what lies beside the folder beside its copy, as the probe first comes to it.

        Files and hidden folders need a `..` in the path: tools seek settings in each folder up.
        """
        if not (self._folder and path.startswith(f"{self._scratch}/")):
            return
        given = os.path.normpath(path)
        if not is_below(given, [self._scratch]):
            typed = path.removeprefix(f"{self._copy}/")
            if typed != path and os.path.exists(f"{self._folder}/{typed}"):
                seen.deny(Denial(Barrier.FAR, typed))
            return
        name = given.removeprefix(self._scratch)[1:].partition("/")[0]
        link, theirs = f"{self._scratch}/{name}", os.path.join(os.path.dirname(self._folder), name)
        if name in seen.lent or os.path.lexists(link):
            return
        opened.note(seen.stamps, theirs, opens=False)
        is_a_plain_folder = os.path.isdir(theirs) and not name.startswith(".")
        if is_a_plain_folder or ("/../" in path and os.path.exists(theirs)):
            seen.lent.add(name)
            with contextlib.suppress(OSError):
                os.symlink(self._copy if theirs == self._folder else theirs, link)

    def note_a_write(self, real: str, seen: Seen) -> None:
        if self._twin(real):
            seen.diverged.add(real)

    def note_a_read(self, real: str, seen: Seen) -> None:
        """Notice one that misses a write, which went to the same name in the other folder."""
        twin = self._twin(real)
        if twin in seen.diverged and real not in seen.diverged and not os.path.isdir(real):
            seen.deny(Denial(Barrier.TWIN, twin if is_below(real, [self._copy]) else real))

    def _twin(self, real: str) -> str:
        if not self._folder or "/__pycache__" in real:
            return ""
        if real.startswith(f"{self._copy}/"):
            return self._folder + real.removeprefix(self._copy)
        if real.startswith(f"{self._folder}/") and not is_below(real, [self._scratch]):
            return self._copy + real.removeprefix(self._folder)
        return ""
