"""`doctor`: what this machine has, and whether that will do. It downloads only lists."""

import contextlib
import os
import platform
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.specifiers import SpecifierSet

from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.inputs.text import nearest_existing
from firstbad.commands.options import Place
from firstbad.commands.parts.drawn_on import configured, for_others
from firstbad.commands.repros import list_repros
from firstbad.environments.children import Children
from firstbad.environments.downloads import Downloads
from firstbad.environments.hub.hub import Hub
from firstbad.environments.listing.fetch import fetch_releases
from firstbad.environments.pythons import Pythons
from firstbad.environments.uv import Uv
from firstbad.model.answers.checkup import Check, Checkup, Health, Outlook
from firstbad.model.basics.text import counted
from firstbad.model.errors import MachineFault
from firstbad.model.evidence import Device
from firstbad.model.listener import Listener
from firstbad.model.packages.candidate import Candidate
from firstbad.model.repro import Repro
from firstbad.model.sandbox import Abilities
from firstbad.trials.gpus.choice import cannot_drive, choose, shortfall
from firstbad.trials.gpus.inventory import Inventory
from firstbad.trials.gpus.survey import survey
from firstbad.trials.supervisor.client import Supervisors
from firstbad.trials.supervisor.job import ABILITIES
from firstbad.trials.supervisor.process import capacity
from firstbad.trials.supervisor.sandbox.box import shortcomings
from firstbad.trials.supervisor.setting import inherited

_INDEX_SECONDS = 20
_TORCH_BYTES = 8e9
_TWO_RANKS_BYTES = 3e9
_SHARED_BYTES = 1 << 30


def doctor(*, home: Place = None, cache: Place = None, index_url: str | None = None) -> Checkup:
    """Check the machine, its sandbox, its GPUs, the index, the Pythons and the disk."""
    settings = read_settings({"home": home, "cache": cache, "index_url": index_url})
    uv = Uv(for_others(configured(index_url)), Children(), patience=_INDEX_SECONDS)
    repros = [repro for repro in list_repros() if _held_torch(repro)]
    with ThreadPoolExecutor() as pool:
        surveyed = pool.submit(survey)
        index, torches = _index(uv)
        gpus = surveyed.result()
    checks = [
        *_machine(),
        _sandbox(settings.cache),
        *_gpus(gpus),
        index,
        _pythons(uv, repros, torches),
        *_disks(settings.home, settings.cache, Downloads(settings.cache, uv.indexes).folder),
    ]
    return Checkup(tuple(checks), tuple(_outlooks(repros, gpus)))


def _machine() -> Iterator[Check]:
    memory = capacity.free_memory()
    said = f"{sys.platform} {platform.machine()}, {capacity.cores():g} cores, {_gb(memory)} free"
    short = "Two ranks with torch take about 3 GB." if memory < _TWO_RANKS_BYTES else ""
    yield _check("machine", said, warning=short)
    settings = inherited.listed(
        os.environ, inherited.inherited(os.environ, has_network=True)
    ).items()
    named = " ".join(f"{name}={value}" if value else name for name, value in settings)
    yield _check(
        "settings", f"probes get {named}" if named else "none of NCCL, compilers or proxies"
    )
    needs = {"git": "--repo", os.environ.get("CC", "").partition(" ")[0] or "cc": "source releases"}
    lacking = [f"No {tool}, for {use}." for tool, use in needs.items() if not shutil.which(tool)]
    yield _check("tools", " and ".join(filter(shutil.which, needs)), warning=" ".join(lacking))


def _sandbox(cache: Path) -> Check:
    children = Children()
    hub = Hub(cache, Listener().downloading, children.pause)
    with contextlib.closing(Supervisors(children, hub)) as supervisors:
        allowed = Abilities.from_dict(supervisors.execute(ABILITIES))
    return _check("sandbox", str(allowed.sandbox), " ".join(shortcomings(allowed)))


def _gpus(found: Inventory) -> Iterator[Check]:
    kinds = Counter((gpu.name, gpu.memory, gpu.capability) for gpu in found.gpus)
    said = [
        f"{count} x {name} ({memory / 1024:.0f} GB, capability {'.'.join(map(str, able)) or '?'})"
        for (name, memory, able), count in kinds.items()
    ]
    said += [f"driver {found.driver}"] if found.driver else []
    if found.visible is not None and found.gpus:
        said.append(f"{len(found.offered)} of them in CUDA_VISIBLE_DEVICES")
    trouble = found.trouble and f"This machine offers none: {found.trouble}."
    yield _check("GPUs", ", ".join(said) or "none, so probes get virtual ones", warning=trouble)
    for gpu in (gpu for gpu in found.offered if gpu.busy):
        busy = f"Probes pass it over, or wait: {gpu.busy}."
        yield _check("GPUs", f"GPU {gpu.index or gpu.id} is busy", warning=busy)
    if len(found.offered) > 1 and os.path.isdir("/dev/shm"):
        free = shutil.disk_usage("/dev/shm").free
        advice = "NCCL may need more; see Docker's --shm-size." if free < _SHARED_BYTES else ""
        yield _check("GPUs", f"/dev/shm has {_gb(free)} free", warning=advice)


def _index(uv: Uv) -> tuple[Check, list[Candidate]]:
    try:
        releases = fetch_releases("torch", uv, retry=False)
    except MachineFault as fault:
        return Check("index", Health.PROBLEM, str(fault)), []
    said, warning = f"it lists {counted(len(releases), 'release')} of torch", ""
    if not releases:
        warning = "The catalogue cannot run from it."
    elif not any(release.date for release in releases):
        warning = "It has no upload times, so old releases get today's other packages."
    return _check("index", said, warning), releases


def _pythons(uv: Uv, repros: Sequence[Repro], torches: Sequence[Candidate]) -> Check:
    found = list(Pythons(uv, None).choices("", [], fetch=False))
    by_version = {release.version: release for release in torches}
    unserved = set()
    for repro in repros:
        torch = by_version.get(_held_torch(repro))
        admitted = (p for p in found if p.version in SpecifierSet(repro.requires_python))
        if torch and not any(torch.has_wheel_for(python.minor) for python in admitted):
            unserved.add(torch.version)
    warning = ""
    if unserved:
        warning = (
            f"None has a wheel of torch {', '.join(sorted(unserved))}; uv must fetch an older one."
        )
    versions = (python.version for python in sorted(found, key=lambda python: python.minor))
    return _check("Pythons", ", ".join(versions), warning)


def _disks(home: Path, cache: Path, downloads: Path) -> Iterator[Check]:
    places = {"home": home, "cache": cache, "scratch": Path(tempfile.gettempdir())}
    for name, folder in places.items():
        free = shutil.disk_usage(nearest_existing(folder)).free
        said = f"{name} {folder} has {_gb(free)} free"
        if not os.access(nearest_existing(folder), os.W_OK):
            yield Check("disk", Health.PROBLEM, f"{name} {folder} cannot be written to.")
        elif free < (_TORCH_BYTES if name == "cache" else 1e8):
            need = "One torch takes 8 GB; see --cache and gc." if name == "cache" else "Make room."
            yield Check("disk", Health.PROBLEM, f"{said}. {need}")
        else:
            yield _check("disk", said)
    if nearest_existing(cache).stat().st_dev != nearest_existing(downloads).stat().st_dev:
        advice = "Each environment is then a full copy. Unset UV_CACHE_DIR, or move --cache."
        yield _check("disk", f"uv's cache {downloads} is on another disk", advice)


def _outlooks(repros: Sequence[Repro], found: Inventory) -> Iterator[Outlook]:
    alike: dict[tuple[str, int, Device, str], list[str]] = defaultdict(list)
    for repro in repros:
        alike[_held_torch(repro), repro.virtual_gpus, *_device(repro, found)].append(repro.name)
    for key in sorted(alike):
        yield Outlook(*key, tuple(alike[key]))


def _device(repro: Repro, found: Inventory) -> tuple[Device, str]:
    """Choose as `--device auto` does, with a table in the place of a run of each torch."""
    if not repro.virtual_gpus:
        return Device.CPU, "they use no GPU"
    if repro.gpu_memory:
        return Device.EMULATED, "they set a GPU's size"
    reasons: dict[str, str] = {}
    while kind := choose(repro, [found], reasons).kind:
        pool = found.pools(repro)[kind]
        against = (cannot_drive(_held_torch(repro), gpu, found.driver) for gpu in pool)
        if not (reason := next(filter(None, against), None)):
            unsure = "" if pool[0].capability else ", if the first probe finds that torch can"
            return Device.CUDA, f"it drives the {kind}{unsure}"
        reasons[kind] = reason
    too_few = f"each {shortfall(repro, [found], 'this machine')}"
    return Device.EMULATED, "; ".join(reasons.values()) or too_few


def _held_torch(repro: Repro) -> str:
    pins = (pin for pin in (*repro.hold, *repro.dependencies) if pin.startswith("torch=="))
    return next(pins, "").removeprefix("torch==")


def _check(name: str, said: str, warning: str = "") -> Check:
    if warning:
        return Check(name, Health.WARNING, f"{said}. {warning}".lstrip(". "))
    return Check(name, Health.OK, said)


def _gb(count: float) -> str:
    return f"{count / 1e9:.1f} GB"
