"""Of the changes that seem to matter, tell those that do from those that only bring them along."""

from collections.abc import Sequence

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.mixtures.mixing import Changes, Mixtures
from firstbad.model.packages.lock import PackageChange
from firstbad.search.subset import smallest_failing


def without_indirect(mixtures: Mixtures, needed: Changes) -> Changes:
    """Replace a change that suffices only through those that it forces, by those."""
    forced = mixtures.moved(mixtures.lock(needed))
    for change in needed:
        rest = [one for one in forced if one != change and not _moves(mixtures, one, change)]
        if set(rest) - set(needed) and mixtures.suffice(rest):
            fewer = smallest_failing(rest, mixtures.mark)
            if len(mixtures.moved(mixtures.lock(fewer))) < len(forced):
                return without_indirect(mixtures, fewer)
    return needed


def leaders(mixtures: Mixtures, needed: Changes) -> Changes:
    """Pick, of packages that can only move as one, the one that depends on the others."""
    return [*dict.fromkeys(_leader(mixtures, change, needed) for change in needed)]


def _leader(
    mixtures: Mixtures, change: PackageChange, needed: Sequence[PackageChange]
) -> PackageChange:
    forced = mixtures.moved(mixtures.lock(needed))
    group = [
        change,
        *(one for one in forced if one not in needed and _moves(mixtures, one, change)),
    ]
    others = [one for one in needed if one != change]
    if len(group) > 1:
        for leader in sorted(group, key=lambda one: -mixtures.dependencies_in(one, group)):
            if mixtures.suffice([*others, leader]):
                return leader
    return change


def _moves(mixtures: Mixtures, one: PackageChange, other: PackageChange) -> bool:
    """Whether making one change forces the other."""
    try:
        return other in mixtures.moved(mixtures.lock([one]))
    except Unbuildable:
        return True
