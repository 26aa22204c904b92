"""Resolve the packages that tell their requirements only to a build with torch and CUDA."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement

from firstbad.environments.indexes import Indexes
from firstbad.model.repro import name_of
from firstbad.model.stand_ins import BUILT_WITH_CUDA

_KEY = "dependency-metadata"
_TAG = re.compile(r"(?:[@/]v?|-)(\d+\.\d+\.\d+(?:\.post\d+)?)(?:\.tar\.gz|\.zip)?(?:#|$)")


def described(indexes: Indexes, requirements: Iterable[str]) -> Indexes:
    """Tell uv what they require, unless the user's own settings do."""
    own = list(indexes.settings.get(_KEY, ()))
    wanted = [Requirement(line) for line in requirements if name_of(line) in BUILT_WITH_CUDA]
    entries = []
    for name in BUILT_WITH_CUDA.keys() - {name_of(entry["name"]) for entry in own}:
        entry: dict[str, Any] = {"name": name, "requires-dist": BUILT_WITH_CUDA[name].requires}
        url = next((one.url for one in wanted if name_of(one.name) == name and one.url), "")
        if url:  # uv then needs the version too
            tag = _TAG.search(url)
            entry["version"] = tag[1] if tag else BUILT_WITH_CUDA[name].newest
        if ".whl" not in url:
            entries.append(entry)
    return replace(indexes, settings={**indexes.settings, _KEY: own + entries})
