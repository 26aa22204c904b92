"""Failures that may be the set-up's and not a release's: something was not there."""

import re
import sys
from dataclasses import dataclass

from firstbad.model.evidence import RankEvidence

_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_FILE = re.compile(r"\bFileNotFoundError: |No such file or directory|: command not found")
_DOWNLOAD = re.compile(
    r"HTTP Error (40[134]|429)|HTTP(Status)?Error: (Client error ')?(40[134]|429)\b"
)
_OF_AN_INTERFACE = re.compile(
    r"unexpected keyword argument|cannot import name|has no attribute|No module named '\w+\."
)

# Python has shipped these, or setuptools has, which every environment once had.
_ONCE_EVERYWHERE = sys.stdlib_module_names | {
    "aifc", "asynchat", "asyncore", "audioop", "binhex", "cgi", "cgitb", "chunk", "crypt",
    "distutils", "dummy_threading", "formatter", "imghdr", "imp", "lib2to3", "mailcap", "nis",
    "nntplib", "ossaudiodev", "parser", "pipes", "pkg_resources", "setuptools", "smtpd", "sndhdr",
    "spwd", "sunau", "symbol", "telnetlib", "uu", "xdrlib",
}  # fmt: skip


@dataclass(frozen=True)
class Lack:
    kind: str
    """`module`, `file` or `download`."""
    module: str = ""
    is_own: bool = False
    """Whether it is a module that the program itself imports."""


def lack_of(failure: RankEvidence | None) -> Lack | None:
    """Say what a run did not find. Whether a release took that away, only another run can tell."""
    if failure is None:
        return None
    real = failure.real
    frames = [f for f in real.frames if not f.file.startswith(("<", "stdlib/"))]
    # A library may reword the error, to say what to install.
    behind = (c for c in failure.chain if c.direct and real.type.endswith("Error"))
    if found := next(filter(None, (_MODULE.match(cause.error) for cause in behind)), None):
        is_own = bool(frames) and frames[-1].in_repro
        return None if found[1] in _ONCE_EVERYWHERE else Lack("module", found[1], is_own)
    if _FILE.search(real.error) and "site-packages/" not in real.message:
        return Lack("file")
    return Lack("download") if _DOWNLOAD.search(real.error) else None


def lacks_an_own_module(failure: RankEvidence | None) -> bool:
    lack = lack_of(failure)
    return bool(lack and lack.is_own)


def may_be_too_new(failure: RankEvidence | None) -> bool:
    """Whether a program asked a package for a name or an argument that it does not have."""
    return bool(failure and _OF_AN_INTERFACE.search(failure.error))
