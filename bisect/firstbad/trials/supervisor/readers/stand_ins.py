"""Read what was stood in for, and skip a launch that tells only of a stand-in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.model.stand_ins import Kind, StandIn, merged
from firstbad.trials.supervisor.readers.step import Reader, Step


class StandIns(Reader):
    """A record has `of`, `name` and `by`. It may have `whole`, and the `files` that run only in
    the original's place, as the starts of paths below site-packages."""

    def read(self, step: Step) -> None:
        if not step.instead and (what := next(self._needs(step), None)):
            text = next((rank.traceback for rank in step.ranks if rank.failed), "")
            said = f"needs a real GPU: {what}"
            step.instead = [RankEvidence(0, Ending.SKIP, "Skip", said, (), text)]

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        return replace(run, stand_ins=merged(one for step in steps for one in _recorded(step)))

    def _needs(self, step: Step) -> Iterator[str]:
        """Name what would have had to run, for the launch to tell of the release under test."""
        probed = self.job.trial.candidate.package
        for one in _recorded(step):
            if one.is_whole and (one.kind, one.name) == (Kind.PACKAGE, probed):
                yield f"{probed} itself, which was replaced by {one.by}"
        causes = [cause for rank in step.ranks if rank.failed for cause in rank.chain]
        for record in step.all("stand-in"):
            files = tuple(f"site-packages/{start}" for start in record.get("files", ()))
            for cause in causes:
                if any(frame.file.startswith(files) for frame in cause.frames):
                    where = f"the stand-in for {record['name']}, {record['by']}"
                    yield f"it failed in {where} ({one_line(cause.error)})"


def _recorded(step: Step) -> Iterator[StandIn]:
    for record in step.all("stand-in"):
        yield StandIn(Kind(record["of"]), record["name"], record["by"], record.get("whole", False))
