"""Read what was stood in for, and skip a launch that tells only of a stand-in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import NEEDS_A_REAL_GPU, Ending, Evidence, RankEvidence
from firstbad.model.repro import name_of
from firstbad.model.stand_ins import Kind, StandIn, merged
from firstbad.trials.supervisor.readers.step import Reader, Step

_LACKS = re.compile(
    r"No module named '(\w+)\.|cannot import name '\w+' from '(\w+)"
    r"|module '(\w+)[\w.]*' has no attribute"
)


class StandIns(Reader):
    """A record has `of`, `name` and `by`. It may have the `files` that run only in the original's
    place, as the starts of paths below site-packages."""

    def read(self, step: Step) -> None:
        if not step.instead and (what := next(self._needs(step), None)):
            text = next((rank.traceback for rank in step.ranks if rank.failed), "")
            said = f"{NEEDS_A_REAL_GPU}: {what}"
            step.instead = [RankEvidence(0, Ending.SKIP, "Skip", said, (), text)]

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        trial, found = self.job.trial, [one for step in steps for one in self._recorded(step)]
        said = (
            f"It asks for {name} and does not list it, so it ran again with a stand-in for "
            f"{version}. Pass --with {name} to spare each probe the first run."
            for name, version in trial.replaced.items()
            if name not in trial.lock.versions
        )
        return replace(run, stand_ins=merged(found), remarks=(*run.remarks, *said))

    def _recorded(self, step: Step) -> Iterator[StandIn]:
        for record in step.all("stand-in"):
            version = self.job.trial.replaced.get(record["name"], "")
            yield StandIn(Kind(record["of"]), record["name"], record["by"], bool(version), version)

    def _needs(self, step: Step) -> Iterator[str]:
        """Name what would have had to run, for the launch to tell of the release under test."""
        if (probed := self.job.trial.candidate.package) in self.job.trial.replaced:
            yield f"{probed} itself, for which a stand-in ran"
        causes = [cause for rank in step.ranks if rank.failed for cause in rank.chain]
        for cause in causes:
            found = _LACKS.search(cause.message)
            if found and (name := name_of("".join(found.groups("")))) in self.job.trial.replaced:
                yield f"a part of {name} that its stand-in lacks ({one_line(cause.error, 120)})"
        for record in step.all("stand-in"):
            files = tuple(f"site-packages/{start}" for start in record.get("files", ()))
            for cause in causes:
                if any(frame.file.startswith(files) for frame in cause.frames):
                    where = f"the stand-in for {record['name']}, {record['by']}"
                    yield f"it failed in {where} ({one_line(cause.error)})"
