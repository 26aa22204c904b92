"""Keep the extensions that torch compiles in a probe, for the warm runs in the same environment.

Each run gets a copy, so a kill can leave no lock behind. ninja then rebuilds what has changed.
"""

import atexit
import contextlib
import functools
import shutil
from pathlib import Path

from firstbad.environments.temporary import temporary_folder
from firstbad.trials.supervisor.job import Job

_IN_HOME = "home/.cache/torch_extensions"


def keep(job: Job, scratch: Path) -> None:
    built = scratch / _IN_HOME
    is_own = built.is_dir() and built.resolve() == built  # a link may lead to the user's
    if is_own and not (job.trial.plain or any(built.rglob("lock")) or _place(job).exists()):
        with contextlib.suppress(OSError):
            built.rename(_place(job))


def lend(job: Job, scratch: Path) -> bool:
    """Copy them into a warm run's home, and say whether there were any."""
    if job.warm and _place(job).exists():
        shutil.copytree(_place(job), scratch / _IN_HOME, dirs_exist_ok=True)
        return True
    return False


def _place(job: Job) -> Path:
    return _folder() / f"{job.trial.lock.id}-{job.trial.gpus_seen}"


@functools.cache
def _folder() -> Path:
    """Make one that goes when the supervisor does."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder("extensions"))
