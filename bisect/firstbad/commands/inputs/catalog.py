"""Where the shipped repros are."""

from collections.abc import Iterable
from pathlib import Path

from firstbad.commands.inputs.text import typed_path
from firstbad.model.errors import BadInput, did_you_mean

_PACKAGE = Path(__file__).resolve().parents[2]


def clone() -> Path | None:
    """Find the clone that firstbad runs from, unless it was installed from a wheel."""
    root = _PACKAGE.parent.parent
    return root if _PACKAGE.parent.name == "bisect" and is_clone(root) else None


def is_clone(folder: Path) -> bool:
    return (folder / "bisect" / "firstbad").is_dir() and (folder / "repros").is_dir()


def shipped(folder: str) -> Path:
    return (clone() or _PACKAGE) / folder


def catalog() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("repros").glob("*.py"))}


def is_shipped(script: Path) -> bool:
    return script.parent == shipped("repros")


def scripts_in(repros: Iterable[str | Path]) -> list[str | Path]:
    """Replace each folder by the scripts in it."""
    found: list[str | Path] = []
    for repro in repros:
        found += sorted(Path(repro).glob("*.py")) or [repro]
    return found


def locate(repro: str | Path) -> Path:
    """Find the script that a path or a name in the catalogue stands for."""
    path = typed_path(repro)
    if path.is_file():
        return path.resolve()
    known = catalog()
    name = str(repro).removesuffix(".py").replace("-", "_").lower()
    if name in known:
        return known[name]
    if path.is_dir():
        raise BadInput(f"{repro} is a folder. Name the script in it.")
    beside = [str(script) for script in path.parent.glob("*.py")]
    raise BadInput(
        f"{repro} is neither a file nor a repro in the catalogue (see `firstbad list`)."
        + did_you_mean(str(repro), [*known, *beside])
    )
