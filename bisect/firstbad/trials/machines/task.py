"""The function that Ray runs. It travels by value, so it uses the standard library only.

It unpacks firstbad itself, so a cluster needs nothing but Ray, and runs the very same code.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

_KEPT_DAYS = 30


def probe(kit_name: str, kit: list[Any], parcel: bytes, *sent: bytes) -> tuple[str, bytes]:
    """Run a worker; return the node's id and the answer. In a list, `kit` is fetched on demand."""
    import ray

    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "firstbad", "kits")
    if not (folder / kit_name).is_dir():
        _unpack(ray.get(kit[0]), folder / kit_name)
    folder /= kit_name
    os.utime(folder)
    boot = [sys.executable, "-I", "-S", str(folder / "firstbad/trials/supervisor/boot.py")]
    # Some clusters tell Ray to leave this variable alone.
    variables = os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(map(str, ray.get_gpu_ids()))}
    pipe = subprocess.PIPE
    # Should this process die, the worker's input closes, and it ends its ranks.
    with (
        tempfile.TemporaryFile() as errors,
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(
            boot, stdin=pipe, stdout=pipe, stderr=errors, env=variables, start_new_session=True
        ) as it,
    ):
        assert it.stdin and it.stdout
        pickle.dump(([str(folder)], "firstbad.trials.machines.worker"), it.stdin)
        pickle.dump((parcel, sent, str(folder / "uv")), it.stdin)
        it.stdin.flush()
        answer = it.stdout.read()
        if it.wait() == 0:
            return ray.get_runtime_context().get_node_id(), answer
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(said or f"the worker ended with status {it.returncode}")
    raise ChildProcessError("the worker ended before it had read its probe")


def _unpack(archive: bytes, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    for old in folder.parent.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > _KEPT_DAYS * 86_400:
                shutil.rmtree(old)
    with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(Path(partial, "kit"))
        Path(partial, "kit", "uv").chmod(0o755)
        with contextlib.suppress(OSError):  # another task was quicker
            Path(partial, "kit").rename(folder)
