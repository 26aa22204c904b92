"""The keywords that the functions take beside their own parameters.

Generated from the table of options by `nox -s docs`. Do not edit.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Literal, TypedDict

from firstbad.model.listener import Listener

Place = str | Path | None


class Options(TypedDict, total=False):
    listener: Listener | None
    command: str | Sequence[str] | None
    files: str | Path | Sequence[str | Path] | None
    dependencies: str | Sequence[str] | None
    group: str | Sequence[str] | None
    requirements: str | Path | Sequence[str | Path] | None
    directory: str | Path | None
    expect: str | Sequence[str] | None
    expect_in: str | None
    control: str | Sequence[str] | None
    compare: str | Sequence[str] | None
    ranks: int | None
    launcher: str | None
    launcher_args: str | Sequence[str] | None
    args: str | Sequence[str] | None
    steps: Sequence[str | Sequence[str]] | None
    env: Mapping[str, str] | Sequence[str] | None
    pass_env: str | Sequence[str] | None
    timeout: float | None
    keep: str | Sequence[str] | None
    gpus: int | None
    gpu_memory: float | None
    miniature: bool
    architecture: str | Sequence[str] | None
    miniature_steps: int | None
    python: str | Path | None
    as_of: str | date | None
    pre: bool
    index_url: str | None
    torch_backend: str | None
    max_disk: float | None
    device: Literal["auto", "cuda", "cpu"] | None
    jobs: int | None
    ray: str | None
    exec_prefix: str | Sequence[str] | None
    rerun: bool
    plain: bool
    home: str | Path | None
    cache: str | Path | None
    network: bool
    writable: str | Path | Sequence[str | Path] | None
    no_sandbox: bool


class UpgradeOptions(Options, total=False):
    tolerance: float | str | None


class RunOptions(Options, total=False):
    hold: str | Sequence[str] | None
    package: str | None


class CulpritOptions(UpgradeOptions, total=False):
    title: str | None
    source: str | None


QualifyOptions = CulpritOptions


class WhyOptions(CulpritOptions, total=False):
    hold: str | Sequence[str] | None
    package: str | None


DiffOptions = WhyOptions


ShrinkOptions = WhyOptions


class SweepOptions(WhyOptions, total=False):
    good: str | None


class BisectOptions(SweepOptions, total=False):
    bad: str | None
