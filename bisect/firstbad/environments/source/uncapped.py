"""Copy the wheel of a user's project without its limits on versions, which a search must cross."""

import re
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from firstbad.environments.source.wheels import Wheels
from firstbad.environments.temporary import temporary_folder
from firstbad.model.packages.candidate import Candidate

_REQUIRES = re.compile(rb"^Requires-Dist: ([^\r\n]*)", re.MULTILINE)


def uncapped(url: str | None, wheels: Wheels) -> Candidate | None:
    """None if the URL is of no wheel that firstbad has built or kept, or if that has no limits."""
    path = Path(unquote(urlsplit(url or "").path))
    if not path.is_relative_to(wheels.cache / "wheels"):
        return None
    with zipfile.ZipFile(path) as wheel, temporary_folder("wheel") as scratch:
        (name,) = filter(re.compile(r"[^/]+\.dist-info/METADATA").fullmatch, wheel.namelist())
        if (metadata := _REQUIRES.sub(_without_limit, wheel.read(name))) == wheel.read(name):
            return None
        with zipfile.ZipFile(copied := scratch / path.name, "w") as copy:
            for member in wheel.infolist():
                copy.writestr(member, metadata if member.filename == name else wheel.read(member))
        return wheels.from_file(copied)


def _without_limit(line: re.Match[bytes]) -> bytes:
    requirement = Requirement(line[1].decode())
    if not requirement.specifier:
        return line[0]
    requirement.specifier = SpecifierSet()
    return f"Requires-Dist: {requirement}".encode()
