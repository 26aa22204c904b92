"""firstbad against the loop, in pairs: downloads warm for both, and nothing else for either."""

from __future__ import annotations

import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.loop import Loop
from benchmarks.measure import firstbad, row, scratch, times_as_fast
from firstbad.commands.inputs.load import load_repro
from firstbad.environments.children import Children
from firstbad.environments.indexes import Indexes
from firstbad.environments.listing.fetch import fetch_releases
from firstbad.environments.listing.versions import matching
from firstbad.environments.uv import Uv

_CASES = Path(__file__).resolve().parent.parent / "tests" / "cases"


@dataclass(frozen=True)
class Case:
    repro: str
    package: str
    good: str
    bad: str

    @property
    def arguments(self) -> list[str]:
        ends = ["--package", self.package, "--good", self.good, "--bad", self.bad]
        return ["bisect", self.repro, *ends, "--device", "cpu", "--json"]


CASES = {
    "ddp": Case("grad_accum_ddp", "transformers", "4.44.0", "4.46.2"),
    "fsdp": Case("wandb_fsdp", "transformers", "4.37.2", "4.41.0"),
    "light": Case(str(_CASES / "urllib3_truncated.py"), "urllib3", "1.25", "2.0.1"),
}


def compare(case: Case, pairs: int) -> None:
    repro = load_repro(case.repro, {})
    known = fetch_releases(case.package, Uv(Indexes(), Children()))
    releases = matching(known, f">={case.good},<={case.bad}", pre=False)
    theirs, ours = [], []
    with scratch() as folder:
        loop = Loop(repro, releases, folder)
        for release in releases:
            shutil.rmtree(loop.install(release))
        for pair in range(pairs):
            own = folder / str(pair)
            # Who goes first alternates, as it is the one to find uv's lists out of date.
            for side in ("loop", "firstbad")[:: -1 if pair % 2 else 1]:
                os.sync()
                if side == "loop":
                    began = time.perf_counter()
                    first_bad, steps = loop.bisect()
                    theirs.append(time.perf_counter() - began)
                else:
                    timed = firstbad(own, *case.arguments)
                    ours.append(timed.seconds)
                    answer = json.loads(timed.output.read_text())
            if answer["first_bad"] != first_bad:
                raise RuntimeError(f"the loop says {first_bad}, firstbad: {answer['message']}")
        row(
            f"`{repro.name}`, {len(releases)} releases",
            f"loop {median(theirs):.1f} s for {steps} runs",
            f"firstbad {median(ours):.1f} s for {len(answer['probes'])} runs",
            times_as_fast(theirs, ours),
        )
        _repeat(case, own)
        if repro.hold:
            _one_more(case, own, [r.version for r in releases], answer["probes"])


def _repeat(case: Case, folder: Path) -> None:
    times = {}
    for name, offline in {"online": "0", "offline": "1"}.items():
        runs = [firstbad(folder, *case.arguments, UV_OFFLINE=offline) for _ in range(5)]
        if not all(probe["cached"] for probe in json.loads(runs[-1].output.read_text())["probes"]):
            raise RuntimeError("a finished bisection ran a probe")
        times[name] = median(run.seconds for run in runs)
    row("The same again", *(f"{name} {seconds:.2f} s" for name, seconds in times.items()))


def _one_more(case: Case, folder: Path, versions: list[str], probes: list[Any]) -> None:
    """Of the release furthest from any that was probed, unless that was built ahead."""
    cache = folder / "cache"
    probed = [versions.index(probe["version"]) for probe in probes]
    for version in sorted(versions, key=lambda v: -min(abs(versions.index(v) - p) for p in probed)):
        built, before = set((cache / "envs").iterdir()), _blocks(cache)
        firstbad(folder, "run", case.repro, "--version", version, "--device", "cpu")
        if set((cache / "envs").iterdir()) - built:
            new = sum(size for inode, size in _blocks(cache).items() if inode not in before)
            row(f"One more environment, {version}", f"{new / 1e6:.0f} MB, its wheels included")
            return
    raise RuntimeError("every release has an environment already")


def _blocks(folder: Path) -> dict[int, int]:
    """Bytes by inode, so that hard links count once."""
    stats = (path.lstat() for path in folder.rglob("*"))
    return {stat.st_ino: stat.st_blocks * 512 for stat in stats}
