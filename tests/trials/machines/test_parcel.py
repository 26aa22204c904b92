import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

from uv import find_uv_bin

from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.wiring import wired
from firstbad.environments.indexes import Indexes
from firstbad.model.packages.sources import Index, Route
from firstbad.trials.machines.parcel import Parcel, kit
from support.index import wheel


def test_a_worker_needs_nothing_but_its_kit(lab):
    lab.history("B")
    probe = lab.run(lab.script())
    with wired("run", lab.options) as parts:
        trial = parts.tools.runner.trial(load_repro("bug.py", {}), probe.candidate, probe.locked)
        parcel = Parcel.pack(trial, parts.releases.uv.indexes, 1e9, parts.hub)
    folder = lab.folder / "kit"
    zipfile.ZipFile(io.BytesIO(kit(find_uv_bin())[1])).extractall(folder)
    boot = [sys.executable, "-I", "-S", folder / "firstbad/trials/supervisor/boot.py"]
    variables = os.environ | {"XDG_CACHE_HOME": str(lab.folder / "node")}
    with subprocess.Popen(boot, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as it:
        pickle.dump(([str(folder)], "firstbad.trials.machines.worker"), it.stdin)
        pickle.dump((pickle.dumps(parcel), [], find_uv_bin()), it.stdin)
        it.stdin.flush()
        assert json.load(it.stdout)["evidence"]["ranks"][0]["message"] == "the bug"


def test_a_package_that_is_routed_to_a_folder_is_sent_and_stays_routed(lab):
    lab.history(".")
    probe, (name, content) = lab.run(lab.script()), wheel("lib", "1.0.0")
    (lab.folder / name).write_bytes(content)
    indexes = Indexes(routes=(Route("lib", index=Index(lab.folder.as_uri(), flat=True)),))
    with wired("run", lab.options) as parts:
        trial = parts.tools.runner.trial(load_repro("bug.py", {}), probe.candidate, probe.locked)
        parcel = Parcel.pack(trial, indexes, 1e9, parts.hub)
    (node := lab.folder / "node").mkdir()
    (route,) = parcel.unpack([content], node, Indexes())[1].routes
    assert parcel.paths == (str(lab.folder / name),) and route.index.url == (node / "0").as_uri()
