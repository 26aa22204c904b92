"""The machine's side of a command: folders, indexes, devices."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from firstbad.model.sandbox import Rights

MAX_JOBS = 1024


@dataclass(frozen=True)
class Settings:
    home: Path
    cache: Path
    index_url: str | None
    device: str
    python: str | None
    as_of: datetime | None
    torch_backend: str | None
    jobs: int | None
    """None is 1, or as many as a Ray cluster holds."""
    max_bytes: float
    pre: bool
    rerun: bool
    plain: bool
    ray: str | None
    exec_prefix: tuple[str, ...]
    rights: Rights
