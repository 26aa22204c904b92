"""What the instruments count for `measure`, which need not be running."""

from __future__ import annotations

totals = {"operators": 0, "collectives": 0, "collective-bytes": 0}
