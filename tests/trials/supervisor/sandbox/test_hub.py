"""The Hub's mirror, against a Hub of our own. The real client is the one that firstbad has."""

import sys

import pytest

import firstbad
from support import kernels
from support.hub import TOKEN, FakeHub

GET = """
import lib, os, urllib.request
def get(path, **more):
    request = urllib.request.Request(os.environ["HF_ENDPOINT"] + path, **more)
    return urllib.request.urlopen(request).read()
"""
WEIGHTS = GET + "weights = get('/org/model/resolve/main/weights')\n"
CLIENT = "import huggingface_hub as hf, os\n"


@pytest.fixture
def hub(lab, monkeypatch):
    hub = FakeHub()
    hub.push("org/model", weights=b"old", config=b"{}")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    yield hub
    hub.close()


@pytest.fixture(autouse=True)
def own_cache(lab):
    lab.cache = lab.folder / "cache"


def with_the_client(lab, body, **options):
    script = lab.script(CLIENT + body, package="huggingface-hub", dependencies=[])
    return firstbad.run(script, in_env=sys.executable, **lab.options | options)


def fill_the_users_cache(lab, hub):
    repo, commit = lab.folder / ".hf/hub/models--org--model", hub.repos["org/model"]
    for folder in ("refs", "blobs", f"snapshots/{commit}"):
        (repo / folder).mkdir(parents=True)
    (repo / "refs/main").write_text(commit)
    (repo / "blobs" / ("a" * 64)).write_bytes(b"old")
    (repo / f"snapshots/{commit}/weights").symlink_to(f"../../blobs/{'a' * 64}")
    return repo


def test_a_command_keeps_to_one_revision_and_the_next_sees_the_change(lab, hub):
    hub.after_a_download = lambda: hub.push("org/model", weights=b"new")
    lab.history("...")
    script = lab.script(WEIGHTS + "assert weights == b'old'")
    assert [probe.outcome for probe in lab.sweep(script).probes] == ["pass"] * 3
    assert len(hub.downloads) == 1
    assert [(one.outcome, one.cached) for one in (lab.run(script), lab.run(script))] == [
        ("fail", False),
        ("fail", True),
    ]


def test_the_login_opens_a_gated_model_and_reaches_neither_the_probe_nor_the_store(lab, hub):
    hub.gated.add("org/model")
    body = (
        WEIGHTS
        + f"assert {TOKEN[::-1]!r}[::-1] not in str(os.environ) + str(get('/api/whoami-v2'))"
    )
    refused = lab.probe(body)
    assert refused.outcome == "skip" and "org/model" in refused.error and "gated" in refused.error
    (lab.folder / ".hf").mkdir()
    (lab.folder / ".hf/token").write_text(f"{TOKEN}\n")
    assert lab.probe(body).outcome == "pass"
    assert [login for _, path, login in hub.requests if path.startswith("/blob")] == [None]


@pytest.mark.slow
def test_a_program_that_asks_for_the_saved_login_gets_a_stand_in(lab, hub, monkeypatch):
    hub.gated.add("org/model")
    body = "hf.hf_hub_download('org/model', 'weights', token=True)\n"
    body += f"assert hf.get_token() != {TOKEN[::-1]!r}[::-1]"
    assert "LocalTokenNotFoundError" in with_the_client(lab, body).error
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert with_the_client(lab, body).outcome == "pass"


@pytest.mark.parametrize(
    "call",
    [
        "get('/api/models/org/model/commit/main', data=b'x')",
        "get('/api/repos/create', data=b'{}')",
        "get('/org/model/resolve/main/weights', data=b'x', method='PUT')",
        "get('/api/models/org/model/xet-write-token/main')",
        "get('/org/model/resolve/main/../../../../api/settings')",
    ],
)
def test_nothing_but_a_read_of_a_repo_leaves(lab, hub, call):
    probe = lab.probe(GET + call)
    assert (probe.outcome, hub.requests) == ("skip", [])


def test_a_run_that_went_on_without_a_repo_is_made_again_once_that_can_be_had(lab, hub):
    body = GET + "try: get('/org/new/resolve/main/weights')\nexcept OSError: pass"
    assert [lab.probe(body).cached for _ in range(2)] == [False, True]
    hub.push("org/new", weights=b"")
    assert not lab.probe(body).cached


def test_a_file_that_the_repo_lacks_is_the_programs_own_failure(lab, hub):
    assert lab.probe(GET + "get('/org/model/resolve/main/other')").outcome == "fail"


def test_a_part_is_fetched_alone_and_a_broken_download_goes_on(lab, hub):
    hub.push("org/model", weights=bytes(range(256)) * 20_000)
    part = "get('/org/model/resolve/main/weights', headers={'Range': 'bytes=258-260'})"
    assert lab.probe(GET + f"assert {part} == bytes([2, 3, 4])").outcome == "pass"
    assert sum(path.stat().st_size for path in (lab.cache / "hub").rglob("*/*")) < 1000
    hub.cuts = 2
    assert lab.probe(WEIGHTS + "assert weights == bytes(range(256)) * 20_000").outcome == "pass"
    assert firstbad.gc(cache=lab.cache).freed_bytes > 5e6 and not [*(lab.cache / "hub").iterdir()]


@pytest.mark.slow
@pytest.mark.soak
def test_a_download_shows_progress_and_does_not_count_against_the_timeout(lab, hub, cli):
    hub.pause = 4
    hub.push("org/model", weights=bytes(11_000_000))
    lab.history(".")
    code, _, err = cli("run", lab.script(WEIGHTS, timeout=3), "--version", "1.0.0", *lab.flags)
    assert code == 0 and "org/model/weights [####################] 100% of 11.0 MB" in err


@pytest.mark.slow
@pytest.mark.soak
def test_a_link_that_is_missed_during_the_first_download_is_no_failure(lab, hub):
    hub.pause = 2
    hub.push("org/model", weights=bytes(11_000_000))
    timed = "import time; start = time.monotonic()\n" + WEIGHTS
    probe = lab.probe(timed + "time.monotonic() - start < 1.5 or open('/hub/snapshots/weights')")
    assert probe.outcome == "pass", probe.error


@pytest.mark.slow
@pytest.mark.soak
def test_the_real_client_downloads_lists_and_links(lab, hub):
    hub.push("org/rows", train=b"rows")
    body = (
        "assert sorted(os.listdir(hf.snapshot_download('org/model'))) == ['config', 'weights']\n"
        "rows = hf.hf_hub_download('org/rows', 'train', repo_type='dataset')\n"
        "assert open(rows).read() == 'rows'\n"
        "assert hf.HfFileSystem().cat('org/model/weights') == b'old'\n"
        "assert not hf.file_exists('org/model', 'other')\n"
    )
    linked = "assert '/cache/hub/' in os.path.realpath(hf.hf_hub_download('org/model', 'weights'))"
    assert [with_the_client(lab, one).error for one in (body, body + linked)] == [None, None]
    assert len(hub.downloads) == 3
    for call in ("hf_hub_download('org/gone', 'weights')", "create_repo('org/mine')"):
        probe = with_the_client(lab, f"hf.{call}")
        assert probe.outcome == "skip" and "cannot be had from the Hub" in probe.error


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("state", ["online", "offline", "down"])
def test_the_users_cache_is_used_and_left_as_it_is(lab, hub, monkeypatch, state):
    repo = fill_the_users_cache(lab, hub)
    before = sorted(repo.rglob("*"))
    if state == "offline":
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    elif state == "down":
        hub.close()
    reads = "assert open(hf.hf_hub_download('org/model', 'weights'%s)).read() == 'old'\n"
    body = reads % ", local_files_only=True" + reads % ", cache_dir='own'"
    assert with_the_client(lab, body + "hf.list_repo_files('org/model')").error is None
    assert not hub.downloads and (state == "online" or not hub.requests)
    lacking = with_the_client(lab, "hf.hf_hub_download('org/model', 'config')")
    assert lacking.outcome == ("pass" if state == "online" else "skip")
    assert state == "online" or {"offline": "offline", "down": "reached"}[state] in lacking.error
    assert sorted(repo.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["unshare -rn", " ".join(kernels.prefix("root", "unshare"))])
def test_it_works_on_a_node_without_network_and_under_landlock(lab, hub, prefix):
    lab.history(".")
    assert lab.run(lab.script(WEIGHTS), exec_prefix=prefix, device="cpu").outcome == "pass"
