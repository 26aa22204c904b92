"""pip's variables and files, and its options in a list of requirements."""

import configparser
import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from firstbad.environments.configured.places import is_public, is_set, located
from firstbad.model.errors import BadInput
from firstbad.model.packages.sources import Index, Sources

OPTIONS = (
    "index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "only-binary",
    "no-binary",
)  # fmt: skip


def settings(variables: Mapping[str, str], folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Read the user's settings, and apart from them those of the system's that still hold."""
    home = Path(os.path.expanduser("~"))
    shared = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    system = [*(Path(place, "pip", "pip.conf") for place in shared), Path("/etc/pip.conf")]
    user = [
        home / ".pip" / "pip.conf",
        Path(variables.get("XDG_CONFIG_HOME") or home / ".config", "pip", "pip.conf"),
    ]
    site = [Path(variables.get("VIRTUAL_ENV") or folder / ".venv", "pip.conf")]
    if (named := variables.get("PIP_CONFIG_FILE")) == os.devnull:
        system = user = site = []
    elif named and os.path.exists(folder / named):
        user, site = [], [*site, folder / named]
    said = (item for item in variables.items() if item[0].startswith("PIP_") and item[1])
    own = read(*user, *site) | {_key(name.removeprefix("PIP_")): value for name, value in said}
    return own, {key: value for key, value in read(*system).items() if key not in own}


def read(*paths: Path) -> dict[str, str]:
    """Read files, of which the later hold."""
    parser = configparser.RawConfigParser()
    parser.optionxform = _key  # type: ignore[method-assign, assignment]
    for path in paths:
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, ValueError) as error:
            # Its own message quotes the line, which may hold a login.
            raise BadInput(f"{path} is not in pip's format ({type(error).__name__}).") from None
    sections = filter(parser.has_section, ("global", "install"))
    return {key: value for section in sections for key, value in parser.items(section)}


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def of_settings(said: Mapping[str, str], folder: Path) -> Sources:
    found = Sources()
    for option in (option for option in OPTIONS if option in said):
        words = said[option].split() if option != "no-index" else [""] * is_set(said[option])
        for word in words:
            # Like pip, go on without a folder of wheels that this machine does not have.
            with contextlib.suppress(*[BadInput] * (option == "find-links")):
                found += of_option(option, word, folder)
    return with_public_last(found)


def with_public_last(found: Sources) -> Sources:
    """Where the public index is named as an extra one, make the default index the extra."""
    own = tuple(one for one in found.extras if not is_public(one.url))
    if own == found.extras:
        return found
    demoted = (replace(one, default=False) for one in found.indexes[:1])
    return replace(found, indexes=(), extras=(*demoted, *own))


def of_option(option: str, value: str, folder: Path) -> Sources:
    if option == "no-index":
        return Sources(settings={"no-index": True})
    if option == "trusted-host":
        return Sources(settings={"allow-insecure-host": [value]})
    if option in ("only-binary", "no-binary"):
        return Sources(settings={"pip": {option: value.split(",")}})
    url = located(value, folder)
    if option == "index-url":
        return Sources() if is_public(url) else Sources((Index(url, default=True),))
    return Sources(extras=(Index(url, flat=option == "find-links"),))
