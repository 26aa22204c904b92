"""What travels to a machine that shares no disk with this one."""

import hashlib
import importlib.util
import io
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from firstbad.environments.hub.access import Access
from firstbad.environments.hub.hub import Hub
from firstbad.environments.indexes import Indexes
from firstbad.model.basics.paths import path_of
from firstbad.model.errors import BadInput
from firstbad.model.packages.lock import Lock, Pin
from firstbad.model.packages.sources import Index
from firstbad.model.repro import name_of
from firstbad.model.trial import Trial

_LIST_IMPORTS = """
import sys
before = set(sys.modules)
import firstbad.trials.machines.worker, firstbad.trials.supervisor.main
import firstbad.environments.hub.mirror
new = {name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names
print(*(name for name in new if hasattr(sys.modules[name], "__file__")))  # Cython's have none
"""
_NEEDED = (".py", ".so", ".pem")
_CREDENTIAL = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")


@dataclass(frozen=True)
class Parcel:
    trial: Trial
    lock_id: str
    indexes: Indexes
    credentials: Mapping[str, str]
    max_bytes: float
    paths: tuple[str, ...]
    """The files of this machine whose bytes are sent along, in that order."""
    hub: Access
    pins: Mapping[str, str]
    """The revisions of the Hub that the command holds so far."""
    verbose: bool = False

    @classmethod
    def pack(cls, trial: Trial, indexes: Indexes, max_bytes: float, hub: Hub) -> Self:
        large = (f.source for f in trial.repro.files if f.source and not os.path.isabs(f.name))
        paths = dict.fromkeys([*large, *map(str, _distributions(trial.lock, indexes))])
        credentials = {k: v for k, v in os.environ.items() if _CREDENTIAL.fullmatch(k)}
        sent = (tuple(paths), hub.access, dict(hub.pins))
        return cls(trial, trial.lock.id, indexes, credentials, max_bytes, *sent)

    def unpack(self, sent: Sequence[bytes], folder: Path, own: Indexes) -> tuple[Trial, Indexes]:
        """Write the files to `folder`. `own` are the indexes of the machine that unpacks it."""
        here = {path: folder / str(n) / Path(path).name for n, path in enumerate(self.paths)}
        for path, content in zip(here.values(), sent, strict=True):
            path.parent.mkdir()
            path.write_bytes(content)

        def moved(pin: Pin) -> Pin:
            path = _local(pin.url)
            return replace(pin, url=here[str(path)].as_uri()) if path else pin

        repro, lock = self.trial.repro, self.trial.lock
        files = tuple(
            replace(file, source=str(here[file.source])) if file.source in here else file
            for file in repro.files
        )
        lock = replace(lock, pins=tuple(map(moved, lock.pins)))
        trial = replace(self.trial, repro=replace(repro, files=files), lock=lock)
        # The lock has hashes, so a mirror of the worker's own gives the same files.
        return trial, own if self.indexes.public else self._indexes([*here.values()], own)

    def _indexes(self, sent: Sequence[Path], own: Indexes) -> Indexes:
        theirs = self.indexes
        remote = [index for index in theirs.indexes if not _local(index.url)]
        links = [index for index in theirs.links if not _local(index.url)]
        links += [Index(path.parent.as_uri(), flat=True) for path in sent]
        settings = {k: v for k, v in theirs.settings.items() if k != "cache-dir"} | {**own.settings}
        # uv's own index must not come in for a default one that was a folder.
        if any(index.default and _local(index.url) for index in theirs.indexes):
            settings["no-index"] = not remote
            remote[-1:] = [replace(index, default=True) for index in remote[-1:]]
        extras = tuple(index for index in theirs.extras if not index.is_local)
        folders = {_name_in(path.name): Index(path.parent.as_uri(), flat=True) for path in sent}
        routes = tuple(
            replace(one, index=folders.get(one.package, one.index))
            if one.index and one.index.is_local
            else one
            for one in theirs.routes
        )
        return Indexes(tuple(remote), tuple(links), settings, extras, routes)


def kit(uv: str) -> tuple[str, bytes]:
    """Pack uv, and all that a worker imports, into one archive. Returns a name for it too."""
    files = {"uv": Path(uv)}
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    imported = subprocess.check_output([sys.executable, "-Pc", _LIST_IMPORTS], env=variables)
    for package in sorted(imported.decode().split()):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        if spec.submodule_search_locations:
            code = (path for path in sorted(root.rglob("*")) if path.suffix in _NEEDED)
            files |= {f"{package}/{path.relative_to(root)}": path for path in code}
        else:
            files[Path(spec.origin).name] = Path(spec.origin)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in files.items():
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:16], buffer.getvalue()


def _distributions(lock: Lock, indexes: Indexes) -> Iterator[Path]:
    """List the wheels and sources of a lock that are files of this machine."""
    for pin in lock.pins:
        path = _local(pin.url and pin.url.removeprefix("git+"))
        if path and not path.is_file():
            raise BadInput(f"--ray cannot send {pin.name} from {path}. Build a wheel of it.")
        if path:
            yield path
        routed = [one.index for one in indexes.routes if one.package == pin.name and one.index]
        for index in () if pin.url else routed or (*indexes.indexes, *indexes.links):
            if folder := _local(index.url):
                files = (folder if index.flat else folder / pin.name).glob("*")
                yield from (file for file in sorted(files) if _is_of(file.name, pin))


def _name_in(filename: str) -> str:
    return name_of(re.split(r"-\d", filename)[0])


def _is_of(filename: str, pin: Pin) -> bool:
    found = re.fullmatch(rf"(.+?)-{re.escape(pin.version)}(-.+\.whl|\.tar\.gz|\.zip)", filename)
    return bool(found and name_of(found[1]) == pin.name)


def _local(url: str | None) -> Path | None:
    return path_of(url) if url and url.startswith("file:") else None
