"""Save files beside a probe's logs: those that `keep` names, and the instruments' long records."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.processes import Process

_MOST_FILES, _MOST_BYTES = 1000, 2 << 30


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
                digests[str(path.relative_to(work))] = hashlib.file_digest(
                    file, "sha256"
                ).hexdigest()
    return digests, remarks


def keep_records(job: Job, step: int, processes: Sequence[Process], folder: Path) -> None:
    """Write those of the instruments of `diff` as JSON lines, each kind to a file of its own."""
    for kind in ("profile", "peaks"):
        for record in (one for p in processes if p.rank is not None for one in p.all(kind)):
            with (job.logs / f"{kind}.jsonl").open("a") as file:
                print(json.dumps(record), file=file)
    for process in processes:
        if (path := folder / f"{process.pid}.training").exists():
            with (job.logs / "training.jsonl").open("a") as file, path.open() as lines:
                print(json.dumps({"process": step}), file=file)
                file.writelines(line for line in lines if line.endswith("\n"))


def _matching(work: Path, pattern: str) -> Iterator[Path]:
    """Match as .gitignore does: a pattern without a slash at any depth, and a folder whole."""
    bare = os.path.normpath(pattern)
    for found in sorted(work.glob(bare) if "/" in bare else work.rglob(bare)):
        for path in sorted(found.rglob("*")) if found.is_dir() else [found]:
            if path.is_file() and path.resolve().is_relative_to(work):
                yield path
