# /// script
# dependencies = ["torch", "numpy", "setuptools", "nvidia-ml-py"]
#
# [tool.firstbad]
# title = "NVML and nvidia-smi agree with torch"
# package = "torch"
# gpus = 2
# gpu-memory = 4
# ///
import os
import re
import subprocess

import pynvml


def smi(*words, **options):
    return subprocess.check_output(["nvidia-smi", *words], text=True, **options).splitlines()


def query(fields, *more, **options):
    lines = smi(f"--query-gpu={fields}", "--format=csv,noheader,nounits", *more, **options)
    return [line.split(", ") for line in lines]


def text(answer):
    return answer.decode() if isinstance(answer, bytes) else answer


# Before torch is imported, as a script does that picks the emptiest GPU.
pynvml.nvmlInit()
handles = [pynvml.nvmlDeviceGetHandleByIndex(gpu) for gpu in range(pynvml.nvmlDeviceGetCount())]
assert [pynvml.nvmlDeviceGetMemoryInfo(handle).free for handle in handles] == [4 << 30] * 2
assert query("index,memory.free", env={"PATH": os.environ["PATH"]}) == [
    ["0", "4096"],
    ["1", "4096"],
]

import torch  # noqa: E402

held = torch.empty(3 << 20, dtype=torch.uint8, device="cuda:1")
for gpu, handle in enumerate(handles):
    name, memory = torch.cuda.get_device_name(gpu), pynvml.nvmlDeviceGetMemoryInfo(handle)
    uuid = text(pynvml.nvmlDeviceGetUUID(handle))
    assert text(pynvml.nvmlDeviceGetName(handle)) == name
    assert (memory.free, memory.total) == torch.cuda.mem_get_info(gpu)
    assert memory.used == 3 * gpu << 20
    assert smi("-L")[gpu] == f"GPU {gpu}: {name} (UUID: {uuid})"
    assert query("index,gpu_name,memory.used", "-i", uuid) == [[str(gpu), name, str(3 * gpu)]]
    assert pynvml.nvmlDeviceGetIndex(pynvml.nvmlDeviceGetHandleByUUID(uuid.encode())) == gpu
    assert 0 <= pynvml.nvmlDeviceGetUtilizationRates(handle).gpu == torch.cuda.utilization(gpu)

(process,) = pynvml.nvmlDeviceGetComputeRunningProcesses(handles[1])
assert (process.pid, process.usedGpuMemory) == (os.getpid(), 3 << 20)
assert str(os.getpid()) in torch.cuda.list_gpu_processes(1)
assert smi("--query-compute-apps=pid,used_memory", "--format=csv") == [
    "pid, used_gpu_memory [MiB]",
    f"{os.getpid()}, 3 MiB",
]
assert re.findall(r"(\d+)MiB / +(\d+)MiB", "".join(smi())) == [("0", "4096"), ("3", "4096")]
assert len({len(line) for line in smi()[1:] if line}) == 1
assert smi("topo", "-m")[2].split()[:3] == ["GPU1", "PIX", "X"]

del held
assert query("memory.used") == [["0"], ["0"]]
assert subprocess.run(["nvidia-smi", "-i", "2"], capture_output=True).returncode == 6
try:
    pynvml.nvmlDeviceGetHandleByIndex(2)
except pynvml.NVMLError as error:
    assert error.value == pynvml.NVML_ERROR_INVALID_ARGUMENT
else:
    raise AssertionError("there is a third GPU")
