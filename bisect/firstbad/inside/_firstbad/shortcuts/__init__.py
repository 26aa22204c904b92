"""Ways to save time that leave the outcome as it is; see docs/reference/benchmarks.md."""

import os


def install() -> None:
    if os.environ.get("FIRSTBAD_BYTECODE"):
        from . import bytecode

        bytecode.install()
    from . import collector

    if "FIRSTBAD_WARM" in os.environ:
        from . import brief

        brief.install()
    collector.install()
