"""Packages that cannot be built without CUDA, in plain torch.

FIRSTBAD_STAND_INS names each as `name==version`. It is found, with that version in its metadata,
whether or not the real one is installed, and nothing of it is loaded until it is imported.
"""

from __future__ import annotations

import os
import sys

from .. import records

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from typing import Any

_HOMES = {"flash-attn": "flash"}
"""Each is a package here, whose `MODULES` say what the modules of the original hold."""

versions = dict(one.split("==") for one in os.environ.get("FIRSTBAD_STAND_INS", "").split())


def install() -> None:
    finders: list[Any] = sys.meta_path
    finders[:0] = map(_Finder, versions)


def used(name: str) -> None:
    records.stand_in(name, "plain torch")


class _Finder:
    def __init__(self, name: str) -> None:
        self._name, self._top = name, name.replace("-", "_")

    def find_spec(self, module: str, path: Any = None, target: Any = None) -> Any:
        if module.partition(".")[0] != self._top or module not in self._home.MODULES:
            return None
        from importlib.machinery import ModuleSpec

        loader: Any = self
        spec = ModuleSpec(module, loader, origin=self._home.__file__, is_package=True)
        spec.has_location = True
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        used(self._name)
        self._home.fill(module)

    def find_distributions(self, context: Any = None) -> list[Any]:
        wanted = (getattr(context, "name", None) or self._top).lower().replace("-", "_")
        if wanted != self._top or getattr(context, "path", sys.path) != sys.path:
            return []
        from importlib.metadata import Distribution
        from pathlib import Path

        about = f"Metadata-Version: 2.1\nName: {self._top}\nVersion: {versions[self._name]}\n"
        texts = {"METADATA": about, "top_level.txt": f"{self._top}\n"}

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                return texts.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent / path

        return [StandIn()]

    @property
    def _home(self) -> Any:
        return __import__(f"{__name__}.{_HOMES[self._name]}", fromlist=["fill"])
