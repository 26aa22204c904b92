"""Find a run's series by a name as the user types it."""

import re

from firstbad.model.evidence import Evidence, Series
from firstbad.model.measure import COSTS


def series_named(run: Evidence, name: str) -> list[Series]:
    """Return one for each rank. `loss` also finds `Loss`, `train/loss` or `train_loss`."""
    if name in COSTS and name != "step-time":
        return []
    if exact := [one for one in run.series if one.name == name]:
        return exact
    names = list(dict.fromkeys(one.name for one in run.series))
    wanted = _plain(name)
    likeliest_first = (
        *(one for one in names if _plain(one) == wanted),
        *(one for one in names if _plain(one) == f"train_{wanted}"),
    )
    return [one for one in run.series if one.name in likeliest_first[:1]]


def _plain(name: str) -> str:
    return re.sub(r"^training", "train", re.sub(r"[\s/_.-]+", "_", name.lower()))
