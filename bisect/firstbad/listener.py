"""How a running command tells its caller what it is doing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firstbad.probe.model import Probe, Role
    from firstbad.releases.model import Candidate


class Listener:
    """Does nothing. Override what you need; with `jobs` above 1, calls come from any thread."""

    def planned(self, left: int | None) -> None:
        """About `left` probes remain, or an unknown number."""

    def working(self, candidate: Candidate, role: Role, stage: str) -> None:
        """A probe has reached a stage, such as resolving, installing, submitted or running."""

    def probed(self, probe: Probe) -> None:
        """A probe has its outcome."""

    def notice(self, message: str) -> None:
        """Something worth knowing before the answer comes, such as a learned signature."""
