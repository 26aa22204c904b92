"""What travels to a machine that shares no disk with this one."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from firstbad.environments.lock import Lock, Pin
from firstbad.errors import BadInput
from firstbad.indexes import Index, Indexes
from firstbad.machines.model import Order
from firstbad.repro.model import name_of

_KIT = ("firstbad", "packaging", "platformdirs", "psutil", "tomli_w")
"""All that `worker` imports, beyond the standard library."""
_CREDENTIAL = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")


@dataclass(frozen=True)
class Parcel:
    order: Order
    lock_id: str
    indexes: Indexes
    credentials: Mapping[str, str]
    max_bytes: float
    paths: tuple[str, ...]
    """The files of this machine whose bytes are sent along, in that order."""

    @classmethod
    def pack(cls, order: Order, indexes: Indexes, max_bytes: float) -> Parcel:
        large = (f.source for f in order.repro.files if f.source and not os.path.isabs(f.name))
        paths = dict.fromkeys([*large, *map(str, _distributions(order.lock, indexes))])
        credentials = {k: v for k, v in os.environ.items() if _CREDENTIAL.fullmatch(k)}
        return cls(order, order.lock.id, indexes, credentials, max_bytes, tuple(paths))

    def unpack(self, sent: Sequence[bytes], folder: Path, own: Indexes) -> tuple[Order, Indexes]:
        """With every path in `folder`. `own` are the indexes of the machine that unpacks it."""
        here = {path: folder / str(n) / Path(path).name for n, path in enumerate(self.paths)}
        for path, content in zip(here.values(), sent, strict=True):
            path.parent.mkdir()
            path.write_bytes(content)

        def moved(pin: Pin) -> Pin:
            path = _local(pin.url)
            return replace(pin, url=here[str(path)].as_uri()) if path else pin

        repro, lock = self.order.repro, self.order.lock
        files = tuple(
            replace(file, source=str(here[file.source])) if file.source in here else file
            for file in repro.files
        )
        order = replace(
            self.order,
            repro=replace(repro, files=files),
            lock=replace(lock, pins=tuple(map(moved, lock.pins))),
            logs=folder / "logs",
        )
        # The lock has hashes, so a mirror of the worker's own gives the same files.
        return order, own if self.indexes.public else self._indexes([*here.values()], own)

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
        return Indexes(tuple(remote), tuple(links), settings)


def kit(uv: str) -> tuple[str, bytes]:
    """firstbad and uv as one archive, and a name for its contents."""
    files = {"uv": Path(uv)}
    for package in _KIT:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        code = (path for path in sorted(root.rglob("*")) if path.suffix in (".py", ".so"))
        files |= {f"{package}/{path.relative_to(root)}": path for path in code}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in files.items():
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:16], buffer.getvalue()


def _distributions(lock: Lock, indexes: Indexes) -> Iterator[Path]:
    """The wheels and sources of a lock that are files of this machine."""
    for pin in lock.pins:
        path = _local(pin.url and pin.url.removeprefix("git+"))
        if path and not path.is_file():
            raise BadInput(f"--ray cannot send {pin.name} from {path}. Build a wheel of it.")
        if path:
            yield path
        for index in () if pin.url else (*indexes.indexes, *indexes.links):
            if folder := _local(index.url):
                files = (folder if index.flat else folder / pin.name).glob("*")
                yield from (file for file in sorted(files) if _is_of(file.name, pin))


def _is_of(filename: str, pin: Pin) -> bool:
    found = re.fullmatch(rf"(.+?)-{re.escape(pin.version)}(-.+\.whl|\.tar\.gz|\.zip)", filename)
    return bool(found and name_of(found[1]) == pin.name)


def _local(url: str | None) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url and url.startswith("file:") else None
