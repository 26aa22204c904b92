"""Get a page from an index as uv would: with its credentials, certificates and proxies."""

import os
import re
import shutil
import subprocess
from urllib.parse import unquote, urlsplit

import requests
from pypi_simple import ACCEPT_JSON_PREFERRED
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from firstbad.environments.indexes import Indexes
from firstbad.environments.uv import Uv
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import MachineFault
from firstbad.model.packages.sources import Index

_AT_ONCE = 4
_RETRY = Retry(
    total=2,
    backoff_factor=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
    retry_after_max=60,
)


class Unreachable(MachineFault):
    """The index gave no answer at all."""


def get_page(
    package: str, url: str, index: Index, uv: Uv, retry: bool = True
) -> requests.Response | None:
    """Get a package's page. Returns None where the index does not have it."""
    if uv.indexes.settings.get("offline"):
        raise Unreachable(f"uv is set to be offline (UV_OFFLINE), and {package} is not stored.")
    response = _get(url, index, uv, retry)
    # Like uv, ask without a saved login first. Some indexes hide a private package behind a 404.
    if response.status_code in (401, 403, 404) or index.settings.get("authenticate") == "always":
        is_anonymous = "Authorization" not in response.request.headers
        if is_anonymous and (login := uv.saved_login(url)):
            response = _get(url, index, uv, retry, login)
    if response.ok:
        return response
    if (status := response.status_code) in (404, *index.settings.get("ignore-error-codes", ())):
        return None
    if status == 403 and uv.passes_over(index, package):
        return None
    advice = "Try again later."
    if status in (401, 403):
        advice = (
            "Give its credentials with `uv auth login`, in the URL, in ~/.netrc or in "
            "UV_INDEX_<NAME>_*."
        )
    raise MachineFault(f"The index {index} answered {status} {response.reason}. {advice}")


def _get(
    url: str, index: Index, uv: Uv, retry: bool, login: str | None = None
) -> requests.Response:
    config = uv.indexes
    http, retries = requests.Session(), _RETRY if retry else 0
    # A command's requests share their connections. A burst of new ones can stall a name server.
    pool = uv.once(
        ("connections", retry),
        lambda: HTTPAdapter(pool_maxsize=_AT_ONCE, max_retries=retries, pool_block=True),
    )
    for scheme in ("http://", "https://"):
        http.mount(scheme, pool)
    try:
        return http.get(
            url,
            headers={"Accept": ACCEPT_JSON_PREFERRED, "Authorization": login},
            proxies=_proxies(url, config),
            auth=_credentials(index, config),
            timeout=(10, uv.patience),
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


def _proxies(url: str, config: Indexes) -> dict[str, str]:
    """Read uv.toml's proxies. Without one, requests reads the variables."""
    scheme, settings = urlsplit(url).scheme, config.settings
    if not (proxy := settings.get(f"{scheme}-proxy")):
        return {}
    exempt = ",".join(settings.get("no-proxy", ()))
    direct = exempt == "*" or (exempt and requests.utils.should_bypass_proxies(url, exempt))
    return {} if direct else {scheme: proxy}
