"""A probe in an environment that the user already has."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from firstbad.children import Children
from firstbad.environments.contents import top_modules
from firstbad.environments.lock import Lock, Pin
from firstbad.environments.pythons import Python
from firstbad.errors import BadInput
from firstbad.execution.job import Interpreter
from firstbad.repro.model import name_of

_DESCRIBE = """
import json, platform, re, sys, sysconfig
from importlib import metadata
found = {}
for dist in metadata.distributions():
    name = re.sub(r"[-_.]+", "-", dist.metadata["Name"] or "").lower()
    files = [file.as_posix() for file in dist.files or ()] if name == sys.argv[1] else []
    direct = json.loads(dist.read_text("direct_url.json") or "{}")
    url = "conda" if "conda" in (dist.read_text("INSTALLER") or "") else direct.get("url")
    if "vcs_info" in direct:
        url = "{vcs}+{0}@{commit_id}".format(url, **direct["vcs_info"])
    found.setdefault(name, [dist.version, str(dist.locate_file("")), files, url])
print(json.dumps([platform.python_version(), sysconfig.get_path("purelib"), found]))
"""


@dataclass(frozen=True)
class Existing:
    lock: Lock
    """Versions without hashes: too little to reuse a result by."""
    interpreter: Interpreter


def inspect(given: str | Path, package: str, children: Children) -> Existing:
    """`given` is a Python, by path or name, or an environment's folder."""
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
    pins = tuple(
        Pin(name_of(name), found[name][0], url=found[name][3]) for name in sorted(found) if name
    )
    _, home, files, _ = found.get(package, (None, None, [], None))
    modules = tuple(top_modules([file for file in files if not file.startswith("..")]))
    interpreter = Interpreter(
        python, Path(site), None, modules, home and Path(home), has_torch="torch" in found
    )
    return Existing(Lock(Python(version, str(python)), pins, None), interpreter)
