"""Run uv with the user's indexes and nothing else of theirs, and read its failures."""

import contextlib
import copy
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from firstbad.environments.children import Children
from firstbad.environments.downloads import Downloads
from firstbad.environments.indexes import Indexes
from firstbad.environments.temporary import temporary_folder
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import MachineFault
from firstbad.model.packages.lock import Pin
from firstbad.model.packages.sources import Index

T = TypeVar("T")
Cutoffs = Mapping[str, datetime | None]

_KEPT_VARIABLES = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|CONCURRENT_\w+|CREDENTIALS_DIR|HTTP_\w+"
    r"|INSECURE_HOST|KEYRING_PROVIDER|LOCK_TIMEOUT|NATIVE_TLS|SYSTEM_CERTS|OFFLINE"
    r"|PREVIEW\w*|PYTHON_(DOWNLOADS\w*|INSTALL_DIR|INSTALL_MIRROR))"
)
_DROPPED_VARIABLES = re.compile(r"UV_\w+|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME)|RUST_LOG")

# Searched in uv's own lines only, since a failed build's output can say anything.
_NETWORK = re.compile(
    r"Failed to fetch|Request failed|error sending request|HTTP status|network was disabled"
    r"|Network connectivity is disabled|\b40[13] (Unauthorized|Forbidden)|Missing credentials"
    r"|timed out|network timeout|error decoding response|error reading a body|Hash mismatch"
    # A file that was cut short, by a proxy for one.
    r"|failed during extraction|unexpected end of file|end of central directory"
)
_MACHINE = re.compile(r"No space left on device|quota exceeded|Cannot allocate memory|SIGKILL")
_PACKAGE = re.compile(
    r"No solution found|Failed to (download and )?build|wheel is invalid|Failed to extract"
    r"|not compatible with|incompatible with|[Mm]etadata|can't be installed|zip (file|archive)"
)


class Unbuildable(Exception):
    """The packages themselves cannot be resolved or built. The message is the reason."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output

    @property
    def failed_build(self) -> tuple[str, str] | None:
        """The name and version of the source distribution that would not build."""
        found = re.search(
            r"Failed to (?:download and )?build `([\w.-]+)(?:==| @ )(\S+)`", self.output
        )
        return (found[1], found[2]) if found else None


class Uv:
    def __init__(
        self,
        indexes: Indexes,
        children: Children,
        cache: Path | None = None,
        program: str | None = None,
        patience: int | None = None,
    ) -> None:
        """`cache` is firstbad's; without one, uv keeps nothing. `patience` bounds a listing."""
        seconds = os.environ.get("UV_HTTP_TIMEOUT", "")[:6]
        self.patience = patience or (int(seconds) if seconds.isdecimal() else 0) or 60
        self.indexes = indexes
        self.cache = cache
        self.resolved: dict[str, Indexes] = {}
        """The indexes that each of this command's locks came from, by its id."""
        self.confirmed: set[Pin] = set()
        """What the indexes have offered during this command."""
        self._known: dict[Hashable, Any] = {}
        self._downloads = Downloads(cache, indexes) if cache else None
        self.children = children
        self._program = program
        # Hundreds of probes may be on their way to a cluster at once.
        self._at_once = threading.Semaphore(8)

    def using(self, indexes: Indexes) -> "Uv":
        """Return one with other indexes, which shares all else with this one."""
        other = copy.copy(self)
        other.indexes = indexes
        return other

    def once(self, key: Hashable, ask: Callable[[], T]) -> T:
        """Remember an answer for the length of the command."""
        if key not in self._known:
            self._known[key] = ask()
        answer: T = self._known[key]
        return answer

    @property
    def program(self) -> str:
        if self._program:
            return self._program
        from uv import find_uv_bin

        return self.once("program", find_uv_bin)

    def run(
        self,
        *arguments: str | Path,
        files: Mapping[str, str] | None = None,
        holding: Sequence[int] = (),
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Run in an empty folder that holds `files`; uv inherits the locks in `holding`.

        A file named `stdin` is its input, and one named `uv.toml` replaces the user's settings.
        """
        kept = {
            name: value
            for name, value in os.environ.items()
            if _KEPT_VARIABLES.fullmatch(name) or not _DROPPED_VARIABLES.fullmatch(name)
        }
        settings = self.indexes.as_toml()
        with self._at_once, contextlib.ExitStack() as stack:
            folder = stack.enter_context(temporary_folder("uv"))
            for name, text in {"uv.toml": settings, "stdin": "", **(files or {})}.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text, encoding="utf-8")
            cache = "--no-cache"
            if self._downloads and arguments[0] != "auth":
                in_use = stack.enter_context(self._downloads.in_use(self.children.pause))
                holding = [*holding, in_use]
                cache = f"--cache-dir={self._downloads.folder}"
            done = self.children.run(
                [self.program, "--config-file=uv.toml", "--color=never", cache, *arguments],
                stdin=stack.enter_context(Path(folder, "stdin").open("rb")),
                cwd=folder,
                env={**kept, "UV_NO_WRAP": "1", "UV_NO_PROGRESS": "1", **(variables or {})},
                pass_fds=holding,
            )
        if done.returncode:
            raise _failure(without_credentials(done.stderr), done.returncode)
        return done.stdout

    def variables_for_a_script(self, config: Path) -> dict[str, str]:
        """Let the uv of a shell script use this cache, these logins and the settings in a file."""
        kept = {name: os.environ[name] for name in os.environ if _KEPT_VARIABLES.fullmatch(name)}
        cache = {"UV_CACHE_DIR": str(self._downloads.folder)} if self._downloads else {}
        return kept | cache | {"UV_CONFIG_FILE": str(config)}

    def saved_login(self, url: str) -> str | None:
        """Return the Authorization header for a URL, if `uv auth login` has stored one."""
        with contextlib.suppress(MachineFault, Unbuildable):
            ask = ("auth", "helper", "--protocol=bazel", "get")
            said = self.run(*ask, files={"stdin": json.dumps({"uri": url})})
            return next(iter(json.loads(said)["headers"].get("Authorization", ())), None)
        return None

    def passes_over(self, index: Index, package: str) -> bool:
        """Whether uv takes an index's 403 to mean that it lacks a package, as for PyTorch's."""
        alone = Indexes((replace(index, default=True, explicit=False),), (), self.indexes.settings)
        files = {"stdin": package, "uv.toml": alone.as_toml()}
        try:
            self.run(
                "pip", "compile", "-", "--no-deps", "--no-build", "-p", sys.executable, files=files
            )
        except Unbuildable as failure:
            return "was not found in the package registry" in failure.output
        except MachineFault:
            pass
        return False


def limits(
    cutoff: datetime | None, own_cutoffs: Cutoffs | None = None, torch_backend: str | None = None
) -> list[str]:
    """Return the flags that say which files uv may see. None is no cutoff."""
    flags = [f"--exclude-newer={_timestamp(cutoff)}"] if cutoff else []
    for name, day in (own_cutoffs or {}).items():
        if cutoff or day:
            flags.append(f"--exclude-newer-package={name}={_timestamp(day) if day else 'false'}")
    return flags + ([f"--torch-backend={torch_backend}"] if torch_backend else [])


def _timestamp(moment: datetime) -> str:
    """Spell a moment in UTC, since uv would read a bare date in local time."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _failure(output: str, code: int) -> Exception:
    # `uv build` passes a backend's output through, before its own report.
    starts = [found.start() for found in re.finditer(r"^error: ", output, re.MULTILINE)]
    report = output[starts[-1] if starts else 0 :]
    own = " ".join(re.findall(r"^ {0,2}(?:error|cause|hint): (.*)", report, re.MULTILINE))
    reason = _reason(report, output.removesuffix(report)) or f"uv ended with status {code}"
    if _MACHINE.search(report):
        return MachineFault(f"The disk or the memory ran out during an install: {reason}")
    if _NETWORK.search(own):
        hints = re.findall(r"^hint: (.*(?:40[13]|network).*)", report, re.MULTILINE)
        return MachineFault(f"The index cannot be used: {hints[0] if hints else reason}")
    if code > 0 and _PACKAGE.search(own) and "os error" not in own:
        if "No module named 'torch'" in reason:
            reason += ". Sources are built without torch; pass a wheel that was built against it"
        return Unbuildable(reason, output)
    return MachineFault(f"uv failed: {reason}")


def _reason(report: str, backend: str) -> str:
    """Put uv's chain of causes on one line, with a failed build's last error."""
    causes = re.findall(r"^ {0,2}(?:error|cause): (.*)", report, re.MULTILINE)
    built = re.findall(r"^ {4,}(\S*(?:Error|error)\b:? .*)", report, re.MULTILINE)
    built = built or re.findall(r"^\S*(?:Error|error)\b:? .*", backend, re.MULTILINE)
    chain = causes[:1] + built[-1:] if built else causes
    return ": ".join(dict.fromkeys(part.rstrip(".") for part in chain))[:1000]
