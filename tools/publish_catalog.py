"""Bisect the catalogue from an empty store, and rewrite results/catalog/ and envs/catalog/."""

from __future__ import annotations

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

import click

import firstbad
from firstbad.cli.progress import Lines
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible
from firstbad.model.basics.text import counted
from firstbad.reports.markup import table, words

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".nox" / "catalog-home"
RESULTS = ROOT / "results" / "catalog"
LOCKS = ROOT / "envs" / "catalog"

INTRODUCTION = """\
# The catalogue's results

Written by `nox -s catalog` from real runs; firstbad never reads these files back. Each name leads
to its upstream report, and the locks at each boundary are in [`envs/catalog/`](../../envs/catalog).
"Newest" is the outcome on the package's newest release, with the newest
versions of the other packages and no `hold`. "Patch" counts the [guilty
definitions](../../docs/concepts/patches.md), and the runs that it took beyond the bisection,
traced ones included.
"""


@click.command()
@click.argument("names", nargs=-1)
@click.option("--resume", is_flag=True, help="Keep the probes of an interrupted run.")
def main(names: tuple[str, ...], resume: bool) -> None:
    """Publish the repros NAMES, or all."""
    repros = {repro.name: repro for repro in firstbad.list_repros()}
    if unknown := set(names) - repros.keys():
        raise click.BadParameter(f"not in the catalogue: {', '.join(sorted(unknown))}")
    if not resume:
        shutil.rmtree(HOME, ignore_errors=True)
    for name in names or repros:
        publish(repros[name])
    for folder in (*RESULTS.iterdir(), *LOCKS.iterdir()):
        if folder.is_dir() and folder.name not in repros:
            shutil.rmtree(folder)
    summaries = [json.loads(path.read_text()) for path in sorted(RESULTS.glob("*/summary.json"))]
    header = [
        "Repro",
        "Package",
        "Last good",
        "First bad",
        "Fixed in",
        "Patch",
        "Device",
        "Newest",
        "Run on",
    ]
    parts = [INTRODUCTION, tally(summaries), table(header, map(row, summaries))]
    (RESULTS / "README.md").write_text("\n".join(parts) + "\n")


def publish(repro: firstbad.Repro) -> None:
    listener = Lines(several=True)
    diff = HOME / f"{repro.name}.diff"
    result = firstbad.bisect(repro.name, fix=True, patch=diff, home=HOME, listener=listener)
    if not (result.good and result.bad and result.patch) or result.status not in ("found", "range"):
        raise click.ClickException(f"{repro.name}: {result.message}")
    with wired("run", {"home": HOME}) as parts:
        version = eligible(parts.releases.of(result.package), pre=False)[-1].version
    newest = firstbad.run(repro.name, version, hold=[], as_of="today", home=HOME, listener=listener)
    if repro.compare:  # one run has nothing to compare with, but --fix has run the newest too
        newest = next((p for p in result.probes[::-1] if p.version == version), newest)

    for folder in (RESULTS / repro.name, LOCKS / repro.name):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    (RESULTS / repro.name / "README.md").write_text(firstbad.report(repro.name, home=HOME))
    sides = {"good": result.good, "bad": result.bad, "fixed": result.fix and result.fix.probe}
    for side, probe in sides.items():
        if probe and probe.locked:
            lock = LOCKS / repro.name / f"{side}-{probe.package}-{probe.version}.txt"
            lock.write_text(probe.locked.as_requirements())
    keys = ("repro", "package", "last_good", "candidates", "first_fixed", "fix_status", "confirmed")
    summary = {key: result.to_dict()[key] for key in keys} | {
        "patch": {key: result.to_dict()["patch"][key] for key in ("status", "definitions", "runs")},
        "device": result.bad.device,
        "newest": {"version": newest.version, "outcome": newest.outcome},
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
    }
    (RESULTS / repro.name / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


def tally(summaries: list[dict[str, Any]]) -> str:
    proved = [one["patch"] for one in summaries if one["patch"]["status"] == "proved"]
    return (
        f"The patch is proved for {len(proved)} of {len(summaries)}, with a median of "
        f"{median(len(one['definitions']) for one in proved):g} in definitions and "
        f"{median(one['runs'] for one in proved):g} in runs.\n"
    )


def patch_cell(patch: dict[str, Any]) -> str:
    found = f": {counted(len(patch['definitions']), 'definition')}" if patch["definitions"] else ""
    return f"{patch['status']}{found}, {counted(patch['runs'], 'run')}"


def row(summary: dict[str, Any]) -> list[str]:
    candidates = summary["candidates"]
    return [
        f"[{words(summary['repro'])}]({summary['repro']}/README.md)",
        summary["package"],
        summary["last_good"],
        f"one of {', '.join(candidates)}" if len(candidates) > 1 else candidates[0],
        summary["first_fixed"] or summary["fix_status"].replace("-", " "),
        patch_cell(summary["patch"]),
        summary["device"],
        "{outcome} ({version})".format(**summary["newest"]),
        summary["date"],
    ]


if __name__ == "__main__":
    main()
