"""Resolve without the index, where all that is chosen has come from it during this command.

Most of a search's locks are an earlier one with one package changed. An index that forbids caching
would be asked about every other package again each time.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import MachineFault
from firstbad.model.packages.lock import Lock, Pin

KEPT = "kept.txt"
"""A file that each resolution has, of the packages that are kept and not asked for by version."""


def from_the_known(
    requirements: Sequence[str],
    pinned: Mapping[str, str],
    keep: Sequence[Pin],
    locked: Callable[..., Lock],
    uv: Uv,
) -> Lock | None:
    """Return the lock if each package has the version that uv tries first, and else None.

    Offline, uv passes over a release that it has not cached. So any other lock may be wrong.
    `locked` resolves some requirements, with more flags.
    """
    first_choice = {**{pin.name: pin.version for pin in keep}, **pinned}
    offered = {(pin.name, pin.version) for pin in [*uv.confirmed]}
    new = [f"{name}=={pinned[name]}" for name in pinned if (name, pinned[name]) not in offered]
    if new[1:] or not uv.cache or not any((pin.name, pin.version) in offered for pin in keep):
        return None
    with contextlib.suppress(MachineFault, Unbuildable):
        if new:  # unlike --no-deps, this has uv fetch what it requires
            uv.confirmed.update(locked(new, f"--excludes={KEPT}").pins)
        lock = locked(requirements, "--offline")
        if all(
            _is_a_wheel_here(pin)
            or (pin in uv.confirmed and first_choice.get(pin.name) == pin.version)
            for pin in lock.pins
        ):
            return lock
    return None


def _is_a_wheel_here(pin: Pin) -> bool:
    return bool(pin.url and pin.url.startswith("file:") and pin.url.endswith(".whl"))
