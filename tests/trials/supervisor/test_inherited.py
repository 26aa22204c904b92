"""What a probe takes over from its machine, and what it must not."""

import pytest

import firstbad

SHOW = "import os, sys\nsys.exit(' '.join(os.environ.get(name, '-') for name in sys.argv[1:]))"


@pytest.mark.slow
def test_nccl_settings_compilers_and_proxies_reach_the_probe_and_the_report(lab, monkeypatch):
    proxy = "http://me:hunter22@proxy.invalid:3128"
    given = {"NCCL_P2P_DISABLE": "1", "TORCH_NCCL_BLOCKING_WAIT": "1", "CC": "gcc-12"}
    given |= {"https_proxy": proxy, "NCCL_SOCKET_IFNAME": "eth0", "no_proxy": "corp.invalid"}
    for name, value in (given | {"HOME": str(lab.folder)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("firstbad.environments.pythons._from_pyenv", list)
    (lab.folder / ".nccl.conf").write_text("NCCL_IB_DISABLE=1\n")
    lab.history(".B")
    assert lab.run(lab.script(SHOW), args=["https_proxy"]).error == "SystemExit: -"
    lab.rights = {"network": True}
    seen = lab.run(lab.script(SHOW), args=list(given)).error.split()[1:]
    assert seen[:4] == ["1", "1", "gcc-12", proxy.replace("hunter22", "$HTTPS_PROXY_PASSWORD")]
    assert seen[4].startswith("lo") and seen[5].startswith("corp.invalid,localhost,127.0.0.1")

    script = lab.script("import lib, os\nopen(os.path.expanduser('~/.nccl.conf'))\nlib.work()")
    assert lab.bisect(script).first_bad == "1.0.1"
    for form in ("md", "html"):
        report = firstbad.report(script, form, home=lab.home)
        assert "CC=gcc-12 NCCL_IB_DISABLE=1 NCCL_P2P_DISABLE=1" in report
        assert "https_proxy" in report and "proxy.invalid" not in report and "eth0" not in report
    assert lab.run(script).cached
    monkeypatch.delenv("NCCL_P2P_DISABLE")
    assert not lab.run(script).cached


@pytest.mark.parametrize(("torch", "seen"), [("2.0.1", "1 -"), ("2.3.0", "- 1")])
def test_direct_ranks_get_torchruns_watchdog(lab, machine, torch, seen):
    machine.has("T4", "T4").add_torch(torch)
    lab.history(".")
    names = ["NCCL_ASYNC_ERROR_HANDLING", "TORCH_NCCL_ASYNC_ERROR_HANDLING"]
    script = lab.script(SHOW, dependencies=["lib", "torch"], ranks=2, args=names)
    assert lab.run(script).error == f"SystemExit: {seen}"


def test_even_unconfined_the_hubs_saved_login_does_not_apply_and_is_hidden(lab, monkeypatch):
    (lab.folder / "hub").mkdir()
    (lab.folder / "hub" / "token").write_text("not-of-a-known-shape\n")
    monkeypatch.setenv("HF_HOME", str(lab.folder / "hub"))
    monkeypatch.delenv("HF_TOKEN_PATH", raising=False)
    old = "import os\nHF_TOKEN_PATH = os.environ['HF_HOME'] + '/token'"
    lab.index.add("huggingface-hub", "1", files={"huggingface_hub/constants.py": old})
    body = """
        import os
        from huggingface_hub import constants
        assert open(constants.HF_TOKEN_PATH).read() == "hf_kept_by_the_mirror"
        raise ValueError(open(os.environ["HF_HOME"] + "/token").read().strip())
    """
    lab.rights = {"no_sandbox": True}
    probe = lab.probe(body, dependencies=["lib", "huggingface-hub"], pass_env=["HF_*"])
    assert probe.error.startswith("ValueError: $HF_SAVED_TOKEN")
    assert "known-shape" not in (probe.logs / "rank0.log").read_text()
