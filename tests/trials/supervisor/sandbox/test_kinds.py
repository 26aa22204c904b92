"""The three kinds of machine, for an ordinary user and for root. All logins are made up."""

import contextlib
import os
import secrets
import socket
import subprocess

import pytest

from support import kernels

pytestmark = pytest.mark.slow
each_sandbox = pytest.mark.parametrize("kind", ["copy-on-write", "read-only"])

WRITES = {
    "python": "open(p := '@/best/model.pt', 'w').write('x'); assert open(p).read() == 'x'",
    "native": "assert ctypes.CDLL(None).unlink(b'@/best/model.pt') == 0",
    "child": "subprocess.run('rm -r @/best && mkdir @/best', shell=True, check=True)",
    "sqlite": "sqlite3.connect('@/new.db').execute('create table t (a)')",
    "mode": "os.chmod('@/best/model.pt', 0)",
    "times": "os.utime(os.open('@/best/model.pt', os.O_RDONLY), (0, 0))",
    "truncated": "os.truncate('@/best/model.pt', 0)",
    "renamed": "os.rename('@/best', '@/old'); assert os.listdir('@/old') == ['model.pt']",
    "moved_in": "open('new', 'w').close(); os.replace('new', '@/best/model.pt')",
    "linked": "os.symlink('@/best', 'near'); open('near/model.pt', 'a').write('x')",
    "home": "shutil.rmtree(os.path.expanduser('~/runs')); assert not os.path.exists('@')",
    "unchecked": "p = '@/best/model.pt'; os.system('echo x > ' + p); assert 'x' in open(p).read()",
}


def state(folder):
    stats = {path: path.stat() for path in (folder, *folder.rglob("*"))}
    return {path: (one.st_size, one.st_mode, one.st_mtime_ns) for path, one in stats.items()}


def outcomes(probes):
    return {name: (probe["outcome"], probe["error"]) for name, probe in probes.items()}


def passing(names):
    return dict.fromkeys(names, ("pass", None))


@each_sandbox
def test_no_write_reaches_the_users_files(anyone, kind):
    anyone.forbidden = kernels.FORBIDDEN[kind]
    runs, top = anyone.file("me/runs/best/model.pt").parents[1], f"/firstbad-{secrets.token_hex(4)}"
    before, shared = state(runs), f"/dev/shm{top}"
    writes = {name: body.replace("@", str(runs)) for name, body in WRITES.items()}
    writes["top"] = f"os.makedirs('{top}/a'); open('{top}/a/b', 'w')"
    own = {
        "own": "for one in ('.', '$HOME', '$TMPDIR'): open(os.path.expandvars(one) + '/a', 'w')",
        "reads": "assert open(os.path.expanduser('~/runs/best/model.pt')).read() == 'mine'",
        "memory": f"import multiprocessing; multiprocessing.Lock(); open('{shared}', 'x')",
        "memory_again": f"open('{shared}', 'x'); open('/dev/null', 'w'); open('/dev/stdout', 'w')",
    }
    probes = anyone.each(writes | own)
    assert state(runs) == before and not (os.path.exists(top) or os.path.exists(shared))
    assert {probe["sandbox"] for probe in probes.values()} == {kind}
    if kind == "copy-on-write":
        assert outcomes(probes) == passing(probes)
        return
    assert outcomes({name: probes[name] for name in own}) == passing(own)
    for name in writes:
        assert probes[name]["outcome"] == "skip", name
        assert (top if name == "top" else str(runs)) in probes[name]["error"], name


@each_sandbox
def test_writable_makes_writes_real_there_and_nowhere_else(anyone, kind):
    anyone.forbidden = kernels.FORBIDDEN[kind]
    kept, far = anyone.file("kept/file"), anyone.top / "far"
    bodies = {"far": f"open('{far}/a', 'w')", "near": "open('out/b', 'w')"}
    probes = anyone.each(
        bodies | {"not": f"open('{kept}', 'w')"}, "--writable", far, "--writable", "out"
    )
    assert outcomes({name: probes[name] for name in bodies}) == passing(bodies)
    assert (
        (far / "a").exists() and (anyone.folder / "out/b").exists() and kept.read_text() == "mine"
    )


@pytest.fixture
def services(desk):
    """One of each kind of socket, with the line that reaches it."""
    tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 0))
    named, abstract = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    for server, name in (
        (named, str(desk.top / "service")),
        (abstract, f"\0{secrets.token_hex(4)}"),
    ):
        server.bind(name)
        server.listen()
    quietly = f"exec 2>/dev/null; echo > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
    connect = "socket.socket(socket.AF_UNIX).connect"
    datagram = "socket.socket(type=socket.SOCK_DGRAM)"
    lines = {
        "tcp": (tcp, f"socket.create_connection({tcp.getsockname()})"),
        "child": (tcp, f"subprocess.run(['bash', '-c', {quietly!r}], check=True)"),
        "udp": (udp, f"{datagram}.sendto(b'x', {udp.getsockname()})"),
        "message": (udp, f"s = {datagram}; s.sendmsg([b'x'], [], 0, {udp.getsockname()})"),
        "named": (named, f"{connect}({named.getsockname()!r})"),
        "abstract": (abstract, f"{connect}({abstract.getsockname()!r})"),
    }  # fmt: skip
    with tcp, udp, named, abstract:
        yield lines


def was_reached(server):
    server.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        return bool(
            server.recv(1)
            if server.type == socket.SOCK_DGRAM
            else server.accept()[0].close() is None
        )
    return False


OWN_SERVERS = """
for address in (("127.0.0.1", 0), "s", ""):
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    server = socket.socket(family); server.bind(address); server.listen()
    line = f"import socket; socket.socket({int(family)}).connect({server.getsockname()!r})"
    subprocess.run([sys.executable, "-c", line], check=True)
"""
CLOSED = "s = socket.socket(); s.bind(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"


@each_sandbox
def test_no_socket_reaches_the_users_services_without_network(anyone, kind, services):
    anyone.forbidden = kernels.FORBIDDEN[kind]
    bodies = {name: line for name, (_, line) in services.items()}
    probes = anyone.each(bodies | {"own": OWN_SERVERS, "closed": CLOSED})
    assert not any(was_reached(server) for server, _ in services.values())
    assert (probes["own"]["outcome"], probes["closed"]["outcome"]) == ("pass", "fail")
    for name in bodies.keys() - ({"message"} if kind == "copy-on-write" else set()):
        assert probes[name]["outcome"] == "skip" and "--network" in probes[name]["error"], name
    assert f"127.0.0.1:{services['tcp'][0].getsockname()[1]}" in probes["tcp"]["error"]
    assert outcomes(anyone.each(bodies, "--network")) == passing(bodies)
    assert all(was_reached(server) for server, _ in services.values())


LOGINS = (".netrc", ".ssh/id_ed25519", ".aws/credentials", ".cache/huggingface/token")
FINDS_NOTHING = """
import glob
for path in [*{paths}, *glob.glob("/proc/*/environ"), *glob.glob("/proc/*/root{me}/.netrc")]:
    assert b"made-up" not in subprocess.run(["cat", path], capture_output=True).stdout, path
assert open("{me}/.bashrc").read() == "mine"
"""


@each_sandbox
def test_no_login_can_be_read_and_no_process_of_the_users_ended(anyone, kind):
    anyone.forbidden = kernels.FORBIDDEN[kind]
    paths = [str(anyone.file(f"me/{name}", "made-up")) for name in LOGINS]
    paths.append(str(anyone.file("elsewhere/key.json", "made-up")))
    anyone.file("me/.bashrc")
    with subprocess.Popen([*kernels.prefix(anyone.who, ""), "sleep", "600"]) as job:
        bodies = {
            "looks": FINDS_NOTHING.format(paths=paths, me=anyone.me),
            "needs": f"open('{paths[0]}')",
            "kills": f"os.kill({job.pid}, 15)",
            "own": "it = subprocess.Popen(['sleep', '9']); it.kill(); assert it.wait() == -9",
        }
        variables = {"GOOGLE_APPLICATION_CREDENTIALS": paths[-1], "HF_TOKEN": "made-up"}
        probes = anyone.each(bodies, "--pass-env", "HOME", "--pass-env", "HF_*", **variables)
        survived = job.poll() is None
        job.kill()
    got = {name: probe["outcome"] for name, probe in probes.items()}
    assert got == {"looks": "pass", "needs": "skip", "kills": "skip", "own": "pass"}, outcomes(
        probes
    )
    assert survived and "saved login" in probes["needs"]["error"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder to another user")
def test_a_user_can_write_below_folders_of_other_users_and_groups(desk):
    desk.who = "user"
    file = desk.file("cluster/team/run/model.pt")
    desk.foreign = {file.parents[2]: (0, 0)}
    desk.foreign |= dict.fromkeys((file, *file.parents[:2]), (kernels.USER, kernels.USER + 1))
    bodies = {
        "new": f"import tempfile; tempfile.mkdtemp(dir='{file.parent}')",
        "appends": f"open('{file}', 'a').write('!'); assert open('{file}').read() == 'mine!'",
        "roots": f"open('{file.parents[2]}/new', 'w')",
    }
    assert outcomes(desk.each(bodies)) == passing(bodies)
    assert [*file.parent.iterdir()] == [file] and file.read_text() == "mine"


def test_without_either_only_the_catalogue_runs_unasked(anyone):
    anyone.forbidden = kernels.FORBIDDEN["none"]
    script = anyone.script(f"open('{anyone.top}/written', 'w')")
    refused = anyone.command("run", script, "--version", "1.0.0")
    assert refused["exit"] == 2 and not (anyone.top / "written").exists()
    assert len(refused["stderr"].splitlines()) == 1 and "--no-sandbox" in refused["stderr"]
    allowed = anyone.command("run", script, "--version", "1.0.0", "--no-sandbox")
    assert (allowed["outcome"], allowed["sandbox"]) == ("pass", "none")
    assert (anyone.top / "written").exists()
    assert anyone.command("run", script, "--version", "1.0.0")["exit"] == 2
    for name in ("accelerate", "torch", "numpy"):  # stand-ins, on which it can only fail
        anyone.index.add(name, "1")
    shipped = anyone.command("run", "dataloader_pickle", "--version", "1", "--hold", "")
    assert shipped["sandbox"] == "none" and "Error" in shipped["error"]


@pytest.mark.parametrize(
    ("forbidden", "kind", "said"),
    [
        ("", "copy-on-write", "copy-on-write"),
        ("unshare", "read-only", "What stays open"),
        ("mount", "read-only", "mount: Operation not permitted"),  # as on Ubuntu 24.04
        ("unshare,seccomp", "read-only", "UDP, Unix sockets"),
        ("unshare,landlock", "none", "--no-sandbox"),
    ],
)
def test_doctor_names_the_kind(anyone, forbidden, kind, said):
    anyone.forbidden = forbidden
    (check,) = (one for one in anyone.command("doctor")["checks"] if one["name"] == "sandbox")
    assert check["message"].startswith(kind) and said in check["message"]
    assert (check["status"] == "ok") == (kind == "copy-on-write")


@each_sandbox
def test_unwatched_the_kernel_still_holds(desk, kind, services):
    desk.forbidden = f"{kernels.FORBIDDEN[kind]},seccomp"
    file = desk.file("runs/model.pt")
    moves = "os.mkdir('a'); open('b', 'w'); subprocess.run(['ln', 'b', 'a/b'], check=True)"
    bodies = {
        "writes": f"open('{file}', 'w')",
        "tcp": services["tcp"][1],
        "own": OWN_SERVERS + moves,
    }
    got = {name: probe["outcome"] for name, probe in desk.each(bodies).items()}
    writes = "pass" if kind == "copy-on-write" else "skip"
    assert got == {"writes": writes, "tcp": "skip", "own": "pass"}
    assert file.read_text() == "mine" and not was_reached(services["tcp"][0])


@pytest.mark.parametrize("kind", ["read-only", "none"])
def test_behind_a_prefix_it_is_the_jobs_machine_that_counts(desk, kind):
    file = desk.file("runs/model.pt")
    line = ("run", desk.script(f"open('{file}', 'w')"), "--version", "1.0.0", "--device", "cpu")
    answer = desk.command(
        *line, "--exec-prefix", " ".join(kernels.prefix("root", kernels.FORBIDDEN[kind]))
    )
    assert file.read_text() == "mine"
    assert (
        answer["outcome"] == "skip" if kind == "read-only" else "--no-sandbox" in answer["message"]
    )
