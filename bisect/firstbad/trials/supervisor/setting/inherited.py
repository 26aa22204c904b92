"""What a probe takes over from its machine: NCCL's settings, the compilers and the proxies."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_NCCL = ("NCCL_*", "TORCH_NCCL_*", "FI_*")
_COMPILERS = (
    "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "CUDA_PATH",
    "CUDACXX", "CUDAHOSTCXX", "NVCC_*", "TORCH_CUDA_ARCH_LIST", "TRITON_*_PATH", "MAX_JOBS",
)  # fmt: skip
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_OURS = ("NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY", "NCCL_COMM_ID")
"""Ranks meet on loopback, whatever the machine says."""
_HUB_HOMES = {"HF_HOME": ".", "XDG_CACHE_HOME": "huggingface", "HOME": ".cache/huggingface"}
_LOOPBACK = "localhost,127.0.0.1,::1"


def inherited(caller: Mapping[str, str], has_network: bool) -> dict[str, str]:
    """Return the variables to pass on."""
    proxies = _proxies(caller) if has_network else {}
    if proxies:  # a repro's own server is not behind the proxy
        exempt = caller.get("no_proxy") or caller.get("NO_PROXY")
        if exempt != "*":
            both = ",".join(filter(None, [exempt, _LOOPBACK]))
            proxies |= {"no_proxy": both, "NO_PROXY": both}
    return _settings(caller) | proxies


def machine_settings(caller: Mapping[str, str]) -> dict[str, str]:
    """Return those that can change an outcome, also from NCCL's files, which variables override."""
    files = (Path("/etc/nccl.conf"), _nccl_file(caller))
    lines = (re.findall(r"^(\w+)=(.*)", _read(path), re.MULTILINE) for path in files)
    return _settings({name: value for some in lines for name, value in some} | {**caller})


def listed(caller: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """List for a report those that a probe got. A proxy's address is nobody's business."""
    settings = machine_settings(caller).items()
    kept = {name: value for name, value in settings if variables.get(name, value) == value}
    return kept | {name: "" for name in _proxies(variables) if name.lower() != "no_proxy"}


def copy_nccl_file(caller: Mapping[str, str], home: Path) -> None:
    if text := _read(_nccl_file(caller)):
        (home / ".nccl.conf").write_text(text)


def secrets_of(caller: Mapping[str, str], passed: Mapping[str, str]) -> dict[str, str]:
    """Name the secrets that come along unasked: proxies' passwords, and the Hub's saved tokens."""
    found = {}
    for name, address in _proxies(caller).items():
        if password := re.search(r":([^/:@]{4,})@", address):
            found[f"{name.upper()}_PASSWORD"] = password[1]
    homes = [f"{passed[name]}/{below}" for name, below in _HUB_HOMES.items() if name in passed]
    paths = [f"{home}/{name}" for home in homes for name in ("token", "stored_tokens")]
    for path in filter(None, [*paths, passed.get("HF_TOKEN_PATH")]):
        text = _read(Path(os.path.expanduser(path)))
        for token in re.findall(r"^(?:\w*token = )?([^\s\[]\S{7,})\s*$", text, re.MULTILINE):
            found[f"HF_SAVED_TOKEN_{len(found) + 1}"] = token
    return found


def matching(patterns: Iterable[str], caller: Mapping[str, str]) -> dict[str, str]:
    return {name: caller[name] for pattern in patterns for name in fnmatch.filter(caller, pattern)}


def _settings(caller: Mapping[str, str]) -> dict[str, str]:
    found = matching((*_NCCL, *_COMPILERS), caller)
    return {name: found[name] for name in sorted(found) if name not in _OURS}


def _proxies(caller: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in caller.items() if value and name.lower() in _PROXIES}


def _nccl_file(caller: Mapping[str, str]) -> Path:
    return Path(caller.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf"))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return path.read_text(errors="replace")
    return ""
