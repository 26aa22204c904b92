"""Ways to save time that leave the outcome as it is; see docs/reference/benchmarks.md."""

import os


def install() -> None:
    if os.environ.get("FIRSTBAD_BYTECODE"):
        from . import bytecode

        bytecode.install()
    from . import collector

    collector.install()
