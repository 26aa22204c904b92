"""Look into an environment that the user already has."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from firstbad.environments.children import Children
from firstbad.environments.contents import top_modules
from firstbad.model.errors import BadInput
from firstbad.model.packages.lock import Lock, Pin, Python
from firstbad.model.repro import name_of
from firstbad.model.trial import Interpreter

_DESCRIBE = """
import json, platform, re, sys, sysconfig
from importlib import metadata
from pathlib import Path

def developed_in(dist):
    # Installs from before direct_url.json: an egg-link, or a .pth file and no code.
    home = Path(str(dist.locate_file("")))
    is_linked = dist.read_text("PKG-INFO") and not home.name.endswith(("-packages", ".egg"))
    places = [home] if is_linked else []
    paths = (line.split(",")[0] for line in (dist.read_text("RECORD") or "").splitlines())
    own = [path for path in paths if not re.match(r"[./]|[^/]*-info/", path)]
    if len(own) == 1 and own[0].endswith(".pth") and (home / own[0]).is_file():
        lines = (home / own[0]).read_text().splitlines()
        places = [Path(line) for line in lines if line.startswith("/")]
    for folder in (up for place in places for up in (place, place.parent, place.parent.parent)):
        if (folder / "setup.py").is_file() or (folder / "pyproject.toml").is_file():
            return folder.as_uri()

found = {}
for dist in metadata.distributions():
    name = re.sub(r"[-_.]+", "-", dist.metadata["Name"] or "").lower()
    files = [file.as_posix() for file in dist.files or ()] if name == sys.argv[1] else []
    direct = json.loads(dist.read_text("direct_url.json") or "{}")
    url = direct.get("url") or developed_in(dist)
    conda = "conda" in (dist.read_text("INSTALLER") or "")
    if "vcs_info" in direct:
        url = "{vcs}+{0}@{commit_id}".format(url, **direct["vcs_info"])
    if direct.get("subdirectory"):
        url += "#subdirectory=" + direct["subdirectory"]
    found.setdefault(name, [dist.version, str(dist.locate_file("")), files, url, conda])
print(json.dumps([platform.python_version(), sysconfig.get_path("purelib"), found]))
"""


@dataclass(frozen=True)
class Existing:
    lock: Lock
    """Versions without hashes: too little to reuse a result by."""
    interpreter: Interpreter
    from_conda: frozenset[str]


def inspect(given: str | Path, package: str, children: Children) -> Existing:
    """Describe the environment of a Python, given by its path, its name or its folder."""
    place = os.path.expanduser(given)
    program = shutil.which(os.path.join(place, "bin", "python") if os.path.isdir(place) else place)
    # Not resolved: a virtual environment's Python is a link out of it.
    python = Path(os.path.abspath(program or place))
    try:
        said = children.run([python, "-I", "-c", _DESCRIBE, package], cwd="/").stdout
        version, site, found = json.loads(said.splitlines()[-1])
    except (OSError, ValueError, IndexError):
        raise BadInput(
            f"{given} is neither a Python 3.8 or later nor an environment's folder."
        ) from None
    pins = tuple(Pin(name_of(n), found[n][0], url=found[n][3]) for n in sorted(found) if n)
    _, home, files, *_ = found.get(package, (None, None, []))
    modules = tuple(top_modules([file for file in files if not file.startswith("..")]))
    interpreter = Interpreter(python, Path(site), None, modules, home and Path(home))
    from_conda = frozenset(name for name in found if found[name][4])
    return Existing(Lock(Python(version, str(python)), pins, None), interpreter, from_conda)
