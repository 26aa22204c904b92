"""Warm starts: for each rank, keep a process that has made the script's imports, and fork it.

Imports remember paths and variables, so all runs of one set of parents have the same scratch
folder, put back as the imports left it, and the same sandbox, as long as no run has written to
its overlays. They need no launcher: each rank has its variables.

Candidates that share the rest of their lock share parents too. Those import only torch, and know
their environment by a link, which is led to the next candidate's before each run.
"""

import ast
import contextlib
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from firstbad.environments.temporary import remove
from firstbad.model.basics.digests import digest
from firstbad.model.basics.syntax import parsed
from firstbad.model.launching.launch import starts_its_ranks
from firstbad.model.repro import Repro
from firstbad.trials.supervisor import cleanup
from firstbad.trials.supervisor.cleanup import Adopted
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.process import capacity
from firstbad.trials.supervisor.setting.workplace import SHARED_LINK, workplace_for

_MOST = 2
"""Sets of parents: one for each side of a boundary."""
_ROOM = 3
"""They go unless this many times their own memory is free."""
_SAVED = ("home", "tmp")
_PATIENCE = 10.0
_USES_TORCH = re.compile(r"\b(torch|accelerate|transformers|trl|peft)\b")

_kept: dict[str, "Parents"] = {}
"""The one that was used last comes last."""
_refused: set[str] = set()
"""The keys of imports that failed or cannot be forked, or whose runs leave traces."""


class Lost(Exception):
    """A parent has ended, or does not answer."""


class Parents:
    def __init__(self, job: Job, imports: str) -> None:
        self._held, repro = contextlib.ExitStack(), job.repro
        self._is_shared = _shares_torch(job)
        self.place = self._held.enter_context(workplace_for(job, is_shared=self._is_shared))
        self.scratch = self.place.scratch
        self.folder, self._ranks = self.scratch / "warm", range(repro.ranks)
        self.folder.mkdir()
        plan = {
            "script": str(self.scratch / "work" / repro.filename),
            "imports": imports,
            "changing": job.interpreter.modules if self._is_shared else (),
            "brief": job.trial.brief,
            "ranks": repro.ranks,
        }
        (self.folder / "plan").write_text(json.dumps(plan))
        self._pids: dict[int, int] = {}

    @property
    def ready(self) -> bool:
        return len(self._pids) == len(self._ranks)

    @property
    def refused(self) -> bool:
        return (self.folder / "no").exists()

    def taking(self, job: Job) -> Job:
        """Return a job as it is to run from these."""
        if not self._is_shared:
            return job
        link = self.scratch / SHARED_LINK
        link.unlink(missing_ok=True)
        link.symlink_to(job.interpreter.root)
        return replace(job, interpreter=job.interpreter.through(link))

    def attend(self) -> None:
        """During their first run: save the folders once all have imported, and adopt each."""
        if self.ready or self.refused:
            return
        all_wait = all((self.folder / f"{rank}.ready").exists() for rank in self._ranks)
        if all_wait and not (self.folder / "go").exists():
            try:
                for name in _SAVED:
                    shutil.copytree(self.scratch / name, self.folder / name, symlinks=True)
                self.place.box.remember()
                (self.folder / "go").touch()
            except OSError:  # such as of a socket that an import has made
                (self.folder / "no").touch()
        for rank in self._ranks:
            if pid := _number_in(self.folder / f"{rank}.parent"):
                self._pids[rank] = pid
                cleanup.spared.add(pid)

    def restore(self) -> None:
        for name in _SAVED if self.ready else ():
            shutil.copytree(self.folder / name, self.scratch / name, True, dirs_exist_ok=True)

    def start(
        self, rank: int, arguments: Sequence[str], variables: Mapping[str, str], apart: bool
    ) -> Adopted:
        streams = [self.folder / f"{rank}.{name}" for name in ("out", "errors")[: 1 + apart]]
        pipes = [*map(_named_pipe, streams)]
        request = {"arguments": [*arguments], "variables": {**variables}}
        request |= {"streams": [str(streams[0]), str(streams[-1])]}
        line = json.dumps(request | {"folder": str(self.scratch / "work")}) + "\n"
        answer = self.folder / f"{rank}.run"
        answer.unlink(missing_ok=True)
        readers = [os.fdopen(reader, "rb", 0) for reader, _ in pipes]
        try:
            requests = os.open(self.folder / f"{rank}.requests", os.O_WRONLY | os.O_NONBLOCK)
            with os.fdopen(requests, "w") as file:
                file.write(line)
            pid = _awaited(lambda: _number_in(answer))
        except OSError as error:
            raise Lost from error
        finally:
            for _, writer in pipes:
                os.close(writer)
        return Adopted(pid, *readers)

    def memory(self) -> int:
        with contextlib.suppress(psutil.Error):
            return sum(psutil.Process(pid).memory_info().rss for pid in self._pids.values())
        return 0

    def clear(self) -> None:
        """Remove what a run has left."""
        for path in self.scratch.iterdir():
            if path.is_dir() and not path.is_symlink() and path != self.folder:
                remove(path)
            elif path != self.folder:
                path.unlink()

    def end(self) -> None:
        for pid in self._pids.values():
            cleanup.end_spared(pid)
        self._pids.clear()
        self._held.close()


@contextlib.contextmanager
def parents_for(job: Job) -> Iterator[Parents | None]:
    """Lend the parents of a job: those of an earlier run, or new ones that this run is to leave."""
    while _kept and capacity.free_memory() < _ROOM * sum(one.memory() for one in _kept.values()):
        _kept.pop(next(iter(_kept))).end()
    imports = _first_imports(job.repro) if job.warm and sys.platform == "linux" else ""
    imports = imports and ("import torch" if _shares_torch(job) else imports)
    key = imports and _key(job, imports)
    if not key or key in _refused:
        yield None
        return
    parents = _kept.pop(key, None) or Parents(job, imports)
    try:
        yield parents
        parents.clear()
        if parents.refused or not parents.place.box.renew():
            _refused.add(key)
        elif parents.ready and [*parents.scratch.iterdir()] == [parents.folder]:
            _kept[key] = parents
    finally:
        if key not in _kept:
            parents.end()
    while len(_kept) > _MOST:
        _kept.pop(next(iter(_kept))).end()


def end_all() -> None:
    while _kept:
        _kept.popitem()[1].end()


def script_arguments(repro: Repro) -> tuple[str, ...] | None:
    """Return what its command gives the script. None unless each rank is `python script`."""
    if not repro.command:
        return ()
    if starts_its_ranks(repro) or repro.filename not in repro.command:
        return None
    at = repro.command.index(repro.filename)
    return repro.command[at + 1 :] if {*repro.command[:at]} <= {"python", "-u"} else None


def _first_imports(repro: Repro) -> str:
    """Return the imports that the script makes before it, or a module of the user's, can act."""
    if len(repro.launches()) > 1 or script_arguments(repro) is None or repro.filename[:1] == "/":
        return ""
    tree = parsed(repro.script)
    found, own = [], {*_own_names(repro), ""}
    for node in tree.body[ast.get_docstring(tree) is not None :]:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = ["" if node.level else node.module or ""]
        else:
            break
        if any(name.partition(".")[0] in own for name in names):
            break
        found.append(ast.unparse(node))
    return "\n".join(found)


def _shares_torch(job: Job) -> bool:
    """Whether it may take torch from other candidates. Its launcher is then not run again."""
    trial, repro = job.trial, job.repro
    if not (trial.on_a_base and job.interpreter.modules and "torch" in trial.lock.versions):
        return False
    is_its_own = trial.candidate.package in ("torch", repro.launcher)
    return not is_its_own and bool(_USES_TORCH.search(_first_imports(repro)))


def _without_the_candidate(job: Job) -> object:
    lock, modules = job.trial.lock, job.interpreter.modules
    own = tuple(name.replace(".", "/") + end for name in modules for end in "/.")
    edits = tuple(edit for edit in lock.edits if not edit.file.startswith(own))
    return replace(lock.without([job.trial.candidate.package]), edits=edits).id, modules


def _own_names(repro: Repro) -> list[str]:
    """List those that an import may find among its files."""
    paths = (repro.filename, *(file.name for file in repro.files))
    return sorted({part.partition(".")[0] for path in paths for part in path.split("/")})


def _key(job: Job, imports: str) -> str:
    """Name all that can have had a part in the imports, or in the ranks' variables."""
    trial, repro = job.trial, job.repro
    named = {word.rpartition("=")[2] for word in repro.launcher_args}
    # A library may read its settings from the folder, as from `.env`.
    configs = [f for f in repro.files if f.name in named or f.name.startswith((".", "/"))]
    return digest(
        (imports, repro.filename, _own_names(repro), configs, trial.brief),
        _without_the_candidate(job) if _shares_torch(job) else (job.interpreter, trial.lock.id),
        (repro.ranks, repro.launcher, repro.launcher_args, repro.env, repro.pass_env, trial.only),
        (trial.passed, trial.instruments, trial.gpus_seen, repro.gpu_memory, trial.rights),
        (trial.is_logged_in, repro.folder, repro.miniature_steps),
    )


def _named_pipe(path: Path) -> tuple[int, int]:
    """Make one that a rank can open from within its sandbox, and return its two ends."""
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    return reader, os.open(path, os.O_WRONLY)


def _number_in(path: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        text = path.read_text()
        return int(text) if text.endswith("\n") else 0
    return 0


def _awaited(read: Callable[[], int]) -> int:
    deadline = time.monotonic() + _PATIENCE
    while not (number := read()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)
    return number
