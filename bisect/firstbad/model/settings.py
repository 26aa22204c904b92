"""The machine's side of a command: folders, indexes, devices."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from firstbad.model.options import kinds
from firstbad.model.options.row import Group, Scope, keyed, option
from firstbad.model.sandbox import Rights

MAX_JOBS = 1024
_WEAKENS = "it weakens the sandbox"


@dataclass(frozen=True, kw_only=True)
class Environments:
    """How they are made. A trial's key has its lock in the place of these."""

    python: str | None = option(
        kinds.python, "One Python for every probe.", project=Scope.OWN, keyed=False
    )
    as_of: datetime | None = option(
        kinds.day,
        "Resolve all as of one day, not each release's own.",
        "DATE|today",
        project=Scope.OWN,
        keyed=False,
    )
    pre: bool = option(kinds.switch, "Include pre-releases.", project=Scope.OWN, keyed=False)
    index_url: str | None = option(
        kinds.text,
        "The default package index.",
        "URL",
        refusal="a project's indexes belong under [[tool.uv.index]]",
        keyed=False,
    )
    torch_backend: str | None = option(
        kinds.text, "As uv's: cpu, cu126, auto...", "NAME", project=Scope.ALWAYS, keyed=False
    )
    max_disk: float = option(
        kinds.amount,
        "For built environments. [default: 30]",
        "GB",
        default=30.0,
        refusal="it removes environments from your cache",
        keyed=False,
    )

    @property
    def max_bytes(self) -> float:
        return self.max_disk * 1e9


@dataclass(frozen=True, kw_only=True)
class Settings(Environments):
    device: str = option(
        kinds.one_of("auto", "cuda", "cpu"),
        "auto takes real GPUs if there are enough, else virtual ones.",
        default="auto",
        project=Scope.ALWAYS,
        keyed=False,
    )
    jobs: int | None = option(
        kinds.whole(1, MAX_JOBS),
        "The most probes at once. [default: what idle cores allow; on Ray, all that fit]",
        project=Scope.ALWAYS,
        keyed=False,
    )
    ray: str | None = option(
        kinds.cluster,
        "Run the probes on this Ray cluster.",
        refusal="it sends your files to another machine",
        excludes=("exec_prefix",),
        keyed=False,
    )
    exec_prefix: tuple[str, ...] = option(
        kinds.prefix,
        "Run each probe through this, such as 'srun --gpus 2'.",
        refusal="it runs a program outside the sandbox",
        keyed=False,
    )
    rerun: bool = option(kinds.switch, "Use no stored result.", keyed=False)
    plain: bool = option(
        kinds.switch,
        "Take none of the shortcuts that make probes quick.",
        project=Scope.ALWAYS,
        keyed=False,
    )
    home: Path = option(
        kinds.folder,
        "Holds results/ and envs/. [default: the clone, or ./.firstbad]",
        group=Group.FOLDERS,
        project=Scope.ALWAYS,
        keyed=False,
    )
    cache: Path = option(
        kinds.folder,
        "Holds built environments. [default: the user's cache folder]",
        group=Group.FOLDERS,
        refusal="firstbad runs and removes what is in it",
        keyed=False,
    )
    network: bool = option(
        kinds.switch,
        "Probes may reach the network, and this machine's services.",
        group=Group.RIGHTS,
        refusal=_WEAKENS,
    )
    writable: tuple[str, ...] = option(
        kinds.paths, "Writes below this are real.", group=Group.RIGHTS, refusal=_WEAKENS
    )
    no_sandbox: bool = option(
        kinds.switch, "Probes run with your rights.", group=Group.RIGHTS, refusal=_WEAKENS
    )

    @property
    def rights(self) -> Rights:
        return Rights(self.network, self.writable, self.no_sandbox)

    @property
    def allow_miniatures(self) -> bool:
        """Whether `why` may turn to them. Real writes would put their results among the user's."""
        return not (self.ray or self.writable or self.no_sandbox)

    @property
    def keyed(self) -> dict[str, object]:
        return keyed(self, Settings)
