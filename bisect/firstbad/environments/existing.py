"""Look into an environment that the user already has."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from firstbad.environments.children import Children
from firstbad.environments.contents import top_modules
from firstbad.model.errors import BadInput
from firstbad.model.lock import Lock, Pin, Python
from firstbad.model.repro import name_of
from firstbad.model.trial import Interpreter

_DESCRIBE = """
import json, platform, re, sys, sysconfig
from importlib import metadata
found = {}
for dist in metadata.distributions():
    name = re.sub(r"[-_.]+", "-", dist.metadata["Name"] or "").lower()
    files = [file.as_posix() for file in dist.files or ()] if name == sys.argv[1] else []
    direct = json.loads(dist.read_text("direct_url.json") or "{}")
    url, conda = direct.get("url"), "conda" in (dist.read_text("INSTALLER") or "")
    if "vcs_info" in direct:
        url = "{vcs}+{0}@{commit_id}".format(url, **direct["vcs_info"])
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
