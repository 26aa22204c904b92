"""In a report's bundle, where no supervisor runs: place each launcher, and choose the tests."""

from __future__ import annotations

import os

from .. import capture, hooks
from . import launcher, unittest_cases


def install() -> None:
    if capture.is_launcher():
        launcher.place()
    if "FIRSTBAD_TESTS" in os.environ:
        hooks.after_import("unittest.runner", unittest_cases.watch)
