"""What a search tries: a release, a commit, a local build or a whole environment."""

from dataclasses import dataclass
from datetime import datetime

from firstbad.model.basics.serial import Serial


@dataclass(frozen=True)
class Candidate(Serial):
    """One state of a package that can be probed: usually a release."""

    package: str
    version: str
    date: datetime | None = None
    """When its first file was uploaded."""
    yanked: bool = False
    requires_python: str = ""
    wheel_pythons: tuple[str, ...] = ()
    """Each wheel's Python and ABI, such as `cp311-cp311` or `py3-none`."""
    files: str = ""
    """A digest of its files: a version number alone is no identity."""
    wheel: str | None = None
    """The URL of a local wheel that stands in for the index."""
    position: int | None = None
    """For a commit, how many it has behind it."""

    def has_wheel_for(self, minor: int) -> bool:
        for tag in self.wheel_pythons:
            python, abi = tag.split("-")
            if python.startswith("py3") or python == f"cp3{minor}":
                return True
            if abi == "abi3" and python[3:].isdigit() and int(python[3:]) <= minor:
                return True
        return False


class WholeEnvironment(Candidate):
    """An end of `culprit`, or a mixture of the two, in which no one package is under test."""

    @classmethod
    def named(cls, label: str) -> Candidate:
        return cls("environment", label)


def short(version: str) -> str:
    """Shorten a commit's hash, and leave a version as it is."""
    return version[:12] if len(version) >= 40 and version.isalnum() else version
