"""Keep a folder that a command writes its result to from every other firstbad."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from firstbad.commands.inputs.text import typed_path
from firstbad.environments.temporary import held
from firstbad.model.errors import BadInput


@contextlib.contextmanager
def claimed(given: str | Path, flag: str) -> Iterator[None]:
    """Make it and hold it. If nothing is written there, what was made is removed again."""
    path = typed_path(given).resolve()
    new = [place for place in (path, *path.parents) if not place.exists()]
    with contextlib.ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(held(path))
        except (BlockingIOError, FileNotFoundError):
            said = f"another firstbad is writing to {given}. Name another folder"
            raise BadInput(f"{flag}: {said}.") from None
        except (FileExistsError, NotADirectoryError):
            raise BadInput(f"{flag}: {given} is a file, or below one.") from None
        except OSError as error:
            raise BadInput(f"{flag}: cannot write {given}: {error.strerror}.") from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                for place in new:
                    place.rmdir()
