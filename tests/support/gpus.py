"""Stand-ins for a GPU machine: nvidia-smi in the formats of NVIDIA's docs, and a torch for it."""

import json
import os
import sys

_NVIDIA_SMI = """
import json, sys
state = json.load(open(sys.argv[0] + ".json"))
gpus, words = state["gpus"], sys.argv[1:]
if state.get("broken"):
    print(state["broken"])
    sys.exit(18)
if words == ["-L"]:
    for gpu in gpus:
        print("GPU {index}: {name} (UUID: {uuid})".format(**gpu))
        for n, _ in enumerate(gpu["slices"]):
            print(f"  MIG 3g.20gb     Device  {n}: (UUID: MIG-{gpu['index']}-{n})")
elif "-x" in words:
    memory = "<fb_memory_usage><used>{} MiB</used></fb_memory_usage>".format
    used = enumerate(gpus[int(words[-1])]["slices"])
    parts = "".join(f"<mig_device><index>{n}</index>{memory(m)}</mig_device>" for n, m in used)
    print(f"<nvidia_smi_log><gpu><mig_devices>{parts}</mig_devices></gpu></nvidia_smi_log>")
elif words[0].startswith("--query-compute-apps"):
    for gpu in filter(lambda gpu: gpu["program"], gpus):
        print("{uuid}, 4242, {program}".format(**gpu))
else:
    fields = words[0].partition("=")[2].split(",")
    for unknown in set(fields) & set(state.get("unknown", ())):
        print(f'Field "{unknown}" is not a valid field to query.')
        sys.exit(2)
    for gpu in gpus:
        row = {**gpu, "driver_version": state["driver"]}
        print(", ".join(str(row[field]) for field in fields))
"""

# `visible` lists the GPUs that a process would compute on, by nvidia-smi's numbers.
_TORCH = """
import json, os, warnings
STATE = json.load(open({state!r}))
VIRTUAL = int(os.environ.get("FIRSTBAD_GPUS", 0))

def visible():
    words = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    order = range(99) if os.environ.get("CUDA_DEVICE_ORDER") else STATE.get("order", range(99))
    return [word if "MIG" in word else str(order[int(word)]) for word in words if word]

class cuda:
    waiting = []
    _lazy_call = waiting.append
    device_count = lambda: VIRTUAL or len(visible())
    def init():
        if STATE.get("fault"):
            raise RuntimeError(STATE["fault"])
        if float(STATE["driver"][:3]) < {driver}:
            raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")
        for call in cuda.waiting:
            call()

class ones:
    add = item = lambda self, *_: self
    def __init__(self, size, device=0):
        if device >= cuda.device_count():
            raise RuntimeError("CUDA error: invalid device ordinal")
        if VIRTUAL:
            from _firstbad import records
            return records.write("emulated")
        cuda.init()
        word = visible()[device]
        gpu = STATE["gpus"][0 if "MIG" in word else int(word)]
        if float(gpu["compute_cap"]) >= {highest} + 1:
            warnings.warn(gpu["name"] + " is not compatible with the current PyTorch installation.")
            if STATE.get("no_jit", True):
                raise RuntimeError("CUDA error: no kernel image is available for execution")
"""

KINDS = {
    "H100": ("NVIDIA H100 80GB HBM3", 81559, "9.0"),
    "A100": ("NVIDIA A100-SXM4-40GB", 40960, "8.0"),
    "5090": ("NVIDIA GeForce RTX 5090", 32607, "12.0"),
    "4090": ("NVIDIA GeForce RTX 4090", 24564, "8.9"),
    "1030": ("NVIDIA GeForce GT 1030", 2048, "6.1"),
    "T4": ("Tesla T4", 15360, "7.5"),
}


class Machine:
    def __init__(self, lab, monkeypatch):
        self.lab, self.state = lab, {"driver": "570.124.06", "gpus": []}
        self.tool = lab.folder / "bin" / "nvidia-smi"
        self.path = self.tool.with_suffix(".json")
        self.tool.parent.mkdir()
        self.tool.write_text(f"#!{sys.executable} -IS{_NVIDIA_SMI}")
        self.tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(self.tool.parent), prepend=os.pathsep)
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            monkeypatch.delenv(name, raising=False)

    def has(self, *kinds, **state):
        self.state |= state
        self.state["gpus"] = [
            dict(zip(("name", "memory.total", "compute_cap"), KINDS[kind], strict=True))
            | {"index": n, "uuid": f"GPU-{n}{n}{n}", "memory.used": 1, "compute_mode": "Default"}
            | {"mig.mode.current": "[N/A]", "display_active": "Disabled"}
            | {"program": None, "utilization.gpu": 0, "slices": []}
            for n, kind in enumerate(kinds)
        ]
        return self.change()

    def change(self, gpu=None, fields=(), **state):
        if gpu is not None:
            self.state["gpus"][gpu] |= dict(fields)
        self.state |= state
        self.path.with_suffix(".new").write_text(json.dumps(self.state))
        self.path.with_suffix(".new").replace(self.path)
        return self

    def add_torch(self, version="2.3.0", highest=9, driver=525, **more):
        code = _TORCH.format(state=str(self.path), highest=highest, driver=driver)
        self.lab.index.add("torch", version, code + more.pop("code", ""), **more)
