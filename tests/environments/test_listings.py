"""Releases are listed by uv's rules for 403, credentials and proxies."""

import os
import subprocess

import pytest
from uv import find_uv_bin

from firstbad import MachineFault
from support.index import Index


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    proxy = Index()
    yield proxy
    proxy.close()


def uv(*arguments, **variables):
    command = [find_uv_bin(), *arguments]
    return subprocess.run(command, input=b"torch", capture_output=True, env=os.environ | variables)


def use_proxy(lab, proxy, more=""):
    address = f"http://127.0.0.1:{proxy.port}"
    (lab.folder / "uv.toml").write_text(f'http-proxy = "{address}"\n{more}')


def test_a_403_from_pytorchs_index_means_that_it_lacks_the_package(lab, proxy):
    # uv knows that index by its host, which it tells a proxy on loopback.
    asked = []
    proxy.sabotage = lambda path: asked.append(path) or 403
    uv("pip", "compile", "-", "--torch-backend=cpu", HTTPS_PROXY=f"http://127.0.0.1:{proxy.port}")
    pytorch = asked[0].partition(":")[0]
    lab.history(".")
    for host in (pytorch, "private.invalid"):
        index = f'no-proxy = ["127.0.0.1"]\n[[index]]\nurl = "http://{host}/whl/cpu"'
        use_proxy(lab, proxy, index)
        if host == pytorch:
            assert lab.run(lab.script()).outcome == "pass"
    with pytest.raises(MachineFault, match=r"private\.invalid.* answered 403"):
        lab.run(lab.script())


def test_a_login_that_uv_saved_is_used(lab, monkeypatch):
    monkeypatch.setenv("UV_CREDENTIALS_DIR", str(lab.folder / "credentials"))
    lab.history(".")
    lab.index.password = "open-sesame"
    with pytest.raises(MachineFault, match="uv auth login"):
        lab.run(lab.script())
    uv("auth", "login", lab.index.url, "--username=user", "--password=open-sesame")
    assert lab.run(lab.script()).outcome == "pass"


def test_uv_tomls_proxy_is_used(lab, proxy):
    proxy.add("lib", "1.0.0", "def work(): pass")
    use_proxy(lab, proxy)
    assert lab.run(lab.script()).outcome == "pass"
