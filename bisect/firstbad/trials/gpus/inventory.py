"""The GPUs of one machine, and those of them that a repro may have."""

from collections.abc import Sequence
from dataclasses import dataclass

from firstbad.model.basics.serial import Serial
from firstbad.model.repro import Repro


@dataclass(frozen=True)
class Gpu:
    id: str
    """Its UUID."""
    name: str
    index: str = ""
    """nvidia-smi's number for it, which follows the PCI bus. A MIG slice has none."""
    cuda_index: str = ""
    """CUDA's own number for it, which puts the fastest first."""
    memory: int = 0
    """In MiB."""
    capability: tuple[int, ...] = ()
    busy: str = ""
    """Why a probe cannot have it now, if that is so."""
    programs: str = ""
    """Those that have it open for computing, at work or not."""

    @property
    def is_slice(self) -> bool:
        return self.id.startswith("MIG-")


Pool = tuple[Gpu, ...]


@dataclass(frozen=True)
class Inventory(Serial):
    gpus: Pool = ()
    visible: str | None = None
    """The CUDA_VISIBLE_DEVICES that it was taken under."""
    by_bus: bool = False
    """Whether CUDA_DEVICE_ORDER made CUDA number them as nvidia-smi does."""
    driver: str = ""
    trouble: str = ""
    """Why a machine that has GPUs offers none."""
    assigned: bool = False
    """Whether a scheduler picks among them, so that a repro cannot."""

    def pools(self, repro: Repro) -> dict[str, Pool]:
        """List by kind the GPUs that a repro may take its own from."""
        if repro.gpu_ids and not self.assigned:
            chosen = self.named(repro.gpu_ids, self.by_bus or repro.numbers_gpus_by_bus)
            return {kind_of(chosen): chosen} if chosen else {}
        offered = self.offered
        pools = {one.name: tuple(g for g in offered if g.name == one.name) for one in offered}
        # Several kinds work together only where the user has picked them.
        if self.visible and pools and max(map(len, pools.values())) < repro.gpu_count:
            return {kind_of(offered): offered}
        return pools

    @property
    def offered(self) -> Pool:
        if self.visible is None:
            return self.gpus
        return self.named(self.visible.split(","), self.by_bus)

    def named(self, words: Sequence[str], by_bus: bool) -> Pool:
        """Read the entries of a CUDA_VISIBLE_DEVICES as CUDA does: up to the first unknown one."""
        found = []
        for word in map(str.strip, words):
            if word.isdecimal():
                matches = [g for g in self.gpus if word == (g.index if by_bus else g.cuda_index)]
            else:
                matches = [g for g in self.gpus if len(word) > 4 and g.id.startswith(word)]
            if not matches:
                break
            found.append(matches[0])
        return tuple(dict.fromkeys(found))


@dataclass(frozen=True)
class HeldGpus:
    visible: tuple[str, ...] = ()
    """As CUDA_VISIBLE_DEVICES is to name them."""
    aliases: tuple[str, ...] = ()
    """Their other names."""
    by_bus: bool = False
    """Whether CUDA must be told to number them as nvidia-smi does."""


def kind_of(pool: Pool) -> str:
    return " + ".join(dict.fromkeys(gpu.name for gpu in pool))
