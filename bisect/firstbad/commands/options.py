"""The keyword options that the Python functions share, one for each flag."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Literal, TypedDict

from firstbad.model.listener import Listener

Place = str | Path | None


class MachineOptions(TypedDict, total=False):
    """Where and how probes run."""

    home: Place
    cache: Place
    index_url: str | None
    device: Literal["auto", "cuda", "cpu"] | None
    python: Place
    as_of: str | date | None
    torch_backend: str | None
    jobs: int | None
    max_disk: float | None
    pre: bool
    rerun: bool
    plain: bool
    ray: str | None
    exec_prefix: str | Sequence[str] | None
    network: bool
    writable: str | Path | Sequence[str | Path] | None
    no_sandbox: bool
    listener: Listener | None


class ScriptOptions(MachineOptions, total=False):
    """With the header's keys that say how a script runs and what counts as its bug."""

    expect: str | Sequence[str] | None
    expect_in: str | None
    control: str | Sequence[str] | None
    group: str | Sequence[str] | None
    hold: str | Sequence[str] | None
    ranks: int | None
    gpus: int | None
    gpu_memory: float | None
    launcher: str | None
    launcher_args: str | Sequence[str] | None
    args: str | Sequence[str] | None
    steps: Sequence[str | Sequence[str]] | None
    files: Sequence[str | Path] | None
    env: Mapping[str, str] | Sequence[str] | None
    pass_env: str | Sequence[str] | None
    timeout: float | None
    compare: str | Sequence[str] | None
    tolerance: float | str | None
    keep: str | Sequence[str] | None
    title: str | None
    source: str | None
    package: str | None
    command: str | Sequence[str] | None
    dependencies: str | Sequence[str] | None
    """As `--with`."""
    requirements: str | Path | Sequence[str | Path] | None


class Options(ScriptOptions, total=False):
    """With every key of the header."""

    good: str | None
    bad: str | None
