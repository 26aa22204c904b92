"""In a report's bundle, where no supervisor runs: keep each launcher on this machine."""

from __future__ import annotations

from . import capture, placement


def install() -> None:
    if capture.is_launcher():
        placement.install()
