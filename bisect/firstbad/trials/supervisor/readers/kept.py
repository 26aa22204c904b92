"""Keep the files that `keep` names, and the long records of instruments that were asked for."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.model.evidence import Evidence
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.step import Reader, Step

_MOST_FILES, _MOST_BYTES = 1000, 2 << 30


class Trace(Reader):
    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        lines: dict[str, set[int]] = {}
        for path in (path for step in steps for path in step.folder.glob("*.lines")):
            for line, file in re.findall(r"^(\d+) (.*)\n", path.read_text(), re.MULTILINE):
                lines.setdefault(file, set()).add(int(line))
        return replace(run, executed={file: sorted(lines[file]) for file in sorted(lines)})


class Profile(Reader):
    """Writes the ranks' records of one kind beside the logs, as JSON lines."""

    kind = "profile"

    def read(self, step: Step) -> None:
        ranks = (process for process in step.processes if process.rank is not None)
        for record in (one for process in ranks for one in process.all(self.kind)):
            with (self.job.logs / f"{self.kind}.jsonl").open("a") as file:
                print(json.dumps(record), file=file)


class Peaks(Profile):
    kind = "peaks"


class Audit(Profile):
    kind = "audit"


class Training(Reader):
    def read(self, step: Step) -> None:
        for process in step.processes:
            if (path := step.folder / f"{process.pid}.training").exists():
                with (self.job.logs / "training.jsonl").open("a") as file, path.open() as lines:
                    print(json.dumps({"process": step.number}), file=file)
                    file.writelines(line for line in lines if line.endswith("\n"))


def keep_files(job: Job, work: Path) -> tuple[dict[str, str], list[str]]:
    """Copy them to `kept/`. Returns each one's digest, and what the user should hear."""
    digests: dict[str, str] = {}
    remarks, room = [], _MOST_BYTES
    for pattern in job.repro.keep:
        paths = list(_matching(work, pattern))
        if not paths:
            remarks.append(f"--keep {pattern} matched no file of some run.")
        for path in (one for one in paths if str(one.relative_to(work)) not in digests):
            room -= path.stat().st_size
            if room < 0 or len(digests) >= _MOST_FILES:
                return digests, [f"--keep stops at {_MOST_FILES} files or 2 GB for each run."]
            target = job.logs / "kept" / path.relative_to(work)
            target.parent.mkdir(parents=True, exist_ok=True)
            with shutil.copyfile(path, target).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            digests[str(path.relative_to(work))] = digest.hexdigest()
    return digests, remarks


def _matching(work: Path, pattern: str) -> Iterator[Path]:
    """Match as .gitignore does: a pattern without a slash at any depth, and a folder whole."""
    bare = os.path.normpath(pattern)
    for found in sorted(work.glob(bare) if "/" in bare else work.rglob(bare)):
        for path in sorted(found.rglob("*")) if found.is_dir() else [found]:
            if path.is_file() and path.resolve().is_relative_to(work):
                yield path
