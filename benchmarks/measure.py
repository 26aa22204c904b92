"""What the benchmarks share: a timed run of the command line, and a line of the result."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from platformdirs import user_cache_path

FIRSTBAD = Path(sys.executable).with_name("firstbad")


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float
    """The largest resident size of any one of its processes."""
    output: Path


def firstbad(
    folder: Path,
    *arguments: str | Path,
    prefix: Sequence[str] = (),
    program: Path = FIRSTBAD,
    codes: Collection[int] = (0,),
    **variables: str,
) -> Timed:
    """The whole command as a user runs it, with its home and its cache in `folder`."""
    folder.mkdir(exist_ok=True)
    command = [*prefix, program, *arguments]
    if "--help" not in arguments:
        command += ["--home", folder / "home"]
    if arguments[0] not in ("--help", "results"):
        command += ["--cache", folder / "cache"]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise RuntimeError(f"{command} failed:\n{(folder / 'err').read_text()[-2000:]}")
    return Timed(seconds, usage.ru_maxrss / 1000, folder / "out")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Beside uv's cache, since hard links do not cross file systems."""
    user_cache_path().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="firstbad-benchmark-", dir=user_cache_path()) as name:
        yield Path(name)


def times_as_fast(theirs: Sequence[float], ours: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
