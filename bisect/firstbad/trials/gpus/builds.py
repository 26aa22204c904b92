"""Foretell from its version whether a torch can drive a GPU. A probe asks torch itself. Pure."""

from packaging.version import Version

from firstbad.trials.gpus.inventory import Gpu

# Of the default wheels for Linux on x86-64: the first torch, its CUDA, and the lowest and highest
# compute capability that it has kernels for. Those also serve later GPUs of the same major.
_BUILDS = (
    ("1.13", "11.7", (3, 7), (8, 6)),
    ("2.1", "12.1", (5, 0), (9, 0)),
    ("2.5", "12.4", (5, 0), (9, 0)),
    ("2.7", "12.6", (5, 0), (9, 0)),
    ("2.8", "12.8", (7, 0), (12, 0)),
    ("2.11", "13.0", (7, 5), (12, 0)),
)
_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}


def cannot_drive(torch: str, gpu: Gpu, driver: str) -> str | None:
    """Say why not. None where nothing is known against it."""
    known = [build for build in _BUILDS if Version(build[0]) <= Version(torch)]
    _, cuda, lowest, highest = (known or _BUILDS)[-1 if known else 0]
    if gpu.capability and not lowest <= gpu.capability < (highest[0] + 1,):
        low, high, own = (".".join(map(str, one)) for one in (lowest, highest, gpu.capability))
        return f"it has kernels for compute capability {low} to {high}, and the {gpu.name} is {own}"
    needed, major = _OLDEST_DRIVER[cuda.partition(".")[0]], driver.partition(".")[0]
    if major.isdecimal() and int(major) < needed:
        return f"its CUDA {cuda} needs the driver {needed} or later, and this is {driver}"
    return None
