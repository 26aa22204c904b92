"""Ask the indexes which releases a package has."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    ProjectPage,
    UnsupportedContentTypeError,
)
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from firstbad.environments.indexes import Index, Indexes
from firstbad.environments.versions import parse_version
from firstbad.model.candidate import Candidate
from firstbad.model.digests import digest
from firstbad.model.errors import MachineFault
from firstbad.model.text import without_credentials

_RETRY = Retry(
    total=2,
    backoff_factor=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
    retry_after_max=60,
)


class Unreachable(MachineFault):
    """The index gave no answer at all."""


def fetch_releases(package: str, config: Indexes, retry: bool = True) -> list[Candidate]:
    """List the releases, oldest first. Like uv, trust the first index that has the package."""
    indexes = [] if config.settings.get("no-index") else list(config.indexes)
    if not config.settings.get("no-index") and not any(index.default for index in indexes):
        indexes.append(Index(PYPI_SIMPLE_ENDPOINT))
    merge = config.settings.get("index-strategy", "first-index") != "first-index"
    files: list[DistributionPackage] = []
    for index in indexes:
        files += _files(package, index, config, retry)
        if files and not merge:
            break
    for index in config.links:
        files += _files(package, index, config, retry)
    return _releases(package, files)


def _files(package: str, index: Index, config: Indexes, retry: bool) -> list[DistributionPackage]:
    url = index.url if index.flat else f"{index.url.rstrip('/')}/{package}/"
    if url.startswith("file:"):
        files = _local_files(package, Path(unquote(urlsplit(url).path)))
    else:
        response = _get(url, index, config, retry)
        try:
            files = ProjectPage.from_response(response, package).packages if response else []
        except (ValueError, UnsupportedContentTypeError):
            raise MachineFault(f"{index} did not answer with a list of packages.") from None
    return [file for file in files if canonicalize_name(file.project or "") == package]


def _local_files(package: str, path: Path) -> list[DistributionPackage]:
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return ProjectPage.from_html(package, page.read_bytes()).packages
    from html import escape

    # A folder has no hashes; size and time tell a rebuilt file from the old one.
    links = (
        f'<a href="x#stat={file.stat().st_size}-{file.stat().st_mtime_ns}">{escape(file.name)}</a>'
        for file in sorted(path.glob("*"))
    )
    return ProjectPage.from_html(package, "".join(links)).packages


def _get(url: str, index: Index, config: Indexes, retry: bool) -> requests.Response | None:
    """Get a page. Returns None where the index does not have it."""
    seconds = os.environ.get("UV_HTTP_TIMEOUT", "")[:6]
    try:
        with requests.Session() as http:
            for scheme in ("http://", "https://"):
                http.mount(scheme, HTTPAdapter(max_retries=_RETRY if retry else 0))
            response = http.get(
                url,
                headers={"Accept": ACCEPT_JSON_PREFERRED},
                auth=_credentials(index, config),
                timeout=(10, int(seconds) if seconds.isdecimal() and int(seconds) else 60),
                verify=_certificates(index, config),
                cert=os.environ.get("SSL_CLIENT_CERT"),
            )
    except requests.RequestException as error:
        cause = re.findall(r"\[(?:Errno|SSL)[^'\")]+|\w+Timeout", str(error))
        raise Unreachable(
            f"Cannot reach the index {index}: "
            f"{without_credentials(cause[-1]) if cause else type(error).__name__}. "
            "Check the network and run the command again."
        ) from None
    if response.ok:
        return response
    if (status := response.status_code) in (404, *index.settings.get("ignore-error-codes", ())):
        return None
    advice = "Try again later."
    if status in (401, 403):
        advice = "Give its credentials in the URL, in ~/.netrc or in UV_INDEX_<NAME>_*."
    raise MachineFault(f"The index {index} answered {status} {response.reason}. {advice}")


def _credentials(index: Index, config: Indexes) -> tuple[str, str] | None:
    """Find the user and the password. None leaves it to requests: the URL, and ~/.netrc."""
    parts = urlsplit(index.url)
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', (index.name or '').upper())}_"
    user = os.environ.get(f"{prefix}USERNAME") or unquote(parts.username or "")
    password = os.environ.get(f"{prefix}PASSWORD") or unquote(parts.password or "")
    provider = os.environ.get("UV_KEYRING_PROVIDER") or config.settings.get("keyring-provider")
    if user and not password and provider == "subprocess" and shutil.which("keyring"):
        for service in (str(index), parts.netloc.rpartition("@")[2]):
            asked = subprocess.run(["keyring", "get", service, user], capture_output=True)
            password = password or asked.stdout.decode().strip()
    return (user, password) if user or password else None


def _certificates(index: Index, config: Indexes) -> bool | str:
    parts = urlsplit(str(index))
    insecure = os.environ.get("UV_INSECURE_HOST", "").split()
    insecure += config.settings.get("allow-insecure-host", [])
    if {parts.hostname, parts.netloc} & {host.rpartition("//")[2].strip("/") for host in insecure}:
        return False
    native = any(map(os.environ.get, ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS")))
    system = None
    if native or any(map(config.settings.get, ("native-tls", "system-certs"))):
        import ssl

        system = ssl.get_default_verify_paths().cafile
    return os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or system or True


def _releases(package: str, files: Iterable[DistributionPackage]) -> list[Candidate]:
    by_version: dict[Version, list[DistributionPackage]] = defaultdict(list)
    for file in files:
        if version := parse_version(file.version or ""):  # no installer can ask for the others
            by_version[version].append(file)
    return [_release(package, version, by_version[version]) for version in sorted(by_version)]


def _release(package: str, version: Version, files: list[DistributionPackage]) -> Candidate:
    times = [file.upload_time.astimezone(UTC) for file in files if file.upload_time]
    wheels = [file.filename.split("-") for file in files if file.filename.endswith(".whl")]
    tags = {f"{python}-{parts[-2]}" for parts in wheels for python in parts[-3].split(".")}
    return Candidate(
        package,
        str(version),
        date=min(times, default=None),
        yanked=all(file.is_yanked for file in files),
        requires_python=next(filter(None, map(_requires_python, files)), ""),
        wheel_pythons=tuple(sorted(tags)),
        files=digest(sorted((file.filename, sorted(file.digests.items())) for file in files))[:16],
    )


def _requires_python(file: DistributionPackage) -> str:
    try:
        return str(SpecifierSet(file.requires_python or ""))
    except InvalidSpecifier:
        return ""
