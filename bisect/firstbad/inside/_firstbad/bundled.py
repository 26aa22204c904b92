"""In a report's bundle, where no supervisor runs: place each launcher, and choose the tests."""

from __future__ import annotations

import os

from . import capture, imports, placement, unittest_cases


def install() -> None:
    if capture.is_launcher():
        placement.install()
    if "FIRSTBAD_TESTS" in os.environ:
        imports.after_import("unittest.runner", unittest_cases.watch)
