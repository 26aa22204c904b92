"""Starting up, and reading a large store."""

from __future__ import annotations

import contextlib
from pathlib import Path
from statistics import median

from benchmarks.measure import firstbad, row, scratch
from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.trials.store import Store

_SCRIPT = Path(__file__).resolve().parent.parent / "tests" / "cases" / "jinja2_undefined_in.py"
_FRAME = '  File "site-packages/transformers/trainer.py", line {}, in training_step\n    step()\n'


def start_up() -> None:
    with scratch() as folder:
        seconds = median(firstbad(folder, "--help").seconds for _ in range(9))
    row("`firstbad --help`", f"{seconds:.2f} s")


def large_store() -> None:
    with scratch() as folder:
        firstbad(folder, "bisect", _SCRIPT, "--good", "2.11.3", "--bad", "3.0.0")
        commands = [["report", str(_SCRIPT)], ["results"], ["results", "--matrix"]]
        commands += [["results", "--format", form] for form in ("csv", "json", "parquet")]
        cells: list[list[str]] = [[] for _ in commands]
        for start, stop in ((0, 10_000), (10_000, 100_000)):
            _fill(folder / "home", range(start, stop))
            for command, own in zip(commands, cells, strict=True):
                runs = [firstbad(folder, *command) for _ in range(3)]
                seconds = median(run.seconds for run in runs)
                own.append(f"{stop:,} probes: {seconds:.1f} s, {runs[0].megabytes:.0f} MB")
        for command, own in zip(commands, cells, strict=True):
            row(f"`{' '.join(command).replace(str(_SCRIPT), 'REPRO')}`", *own)


def _fill(home: Path, numbers: range) -> None:
    """50 repros. A third of the probes fail, each with a traceback of its own of 2.5 kB."""
    with contextlib.closing(Store(home)) as store:
        store._db.execute("PRAGMA synchronous = OFF")
        store._db.execute("PRAGMA journal_mode = MEMORY")
        for n in numbers:
            error = None if n % 3 else f"AssertionError: weights differ by {n}"
            traceback = error and "".join(map(_FRAME.format, range(n, n + 30))) + error
            fields = {
                "repro": f"repro_{n % 50}",
                "package": "transformers",
                "role": "search",
                "version": f"4.{n // 500}.{n // 50 % 10}",
                "yanked": False,
                "seconds": 4.2,
                "outcome": "fail" if error else "pass",
                "error": error,
                "rank": error and 0,
                "device": "cpu-emulated",
                "gpu": None,
                "sandbox": "copy-on-write",
                "python": "3.11.7",
                "lock": f"{n:016x}",
                "released": "2024-05-17T12:00:00+00:00",
                "signature": "weights differ",
                "logs": home / f"results/logs/repro_{n % 50}/{n}",
                "run": f"{n // 10:016x}",
                "command": "bisect",
                "traceback": traceback,
            }
            evidence = Evidence((RankEvidence(0, Ending.OK, traceback=traceback or ""),))
            store.set_rows({store.add_result(f"{n:064x}", evidence, None).id: fields})
