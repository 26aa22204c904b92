"""A clone of firstbad's own. The user's checkout is only ever read."""

import contextlib
import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from firstbad.environments import flocks
from firstbad.environments.children import Children
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput, MachineFault

# Left by a git hook that calls firstbad, these would point every command at the user's checkout.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_ABSENT = ("not found", "does not exist", "not appear to be a git repository")


class GitError(MachineFault):
    pass


def git(children: Children, folder: Path, *arguments: str | Path, **more: str) -> str:
    """Run git in a folder, with `more` environment variables."""
    if not shutil.which("git"):
        raise MachineFault("git is not installed, and this candidate needs it.")
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    done = children.run(["git", "-C", folder, *arguments], env=variables | more)
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if line.startswith(("fatal", "error"))]
        raise GitError(f"git {arguments[0]} failed: {without_credentials(' '.join(said[:2]))}")
    return done.stdout


class Repository:
    def __init__(self, url: str, cache: Path, children: Children) -> None:
        """Clone, or bring the clone up to date. A partial clone cannot be cloned, so it is read."""
        url, _, self.subdirectory = url.removeprefix("git+").partition("#subdirectory=")
        local = os.path.expanduser(url)
        url = os.path.abspath(local) if os.path.exists(local) else url
        self.name = without_credentials(url)
        self.path = cache / "repos" / digest(self.name)[:16]
        self._children, self._url = children, url
        self._promisor = _promisor(children, url)
        self._variables: dict[str, str] = {}
        if self._promisor:
            self._variables = _with_own_objects(children, Path(url), self.path.with_suffix(".lazy"))
            self.path = Path(url)
            return
        self.path.mkdir(parents=True, exist_ok=True)
        with flocks.lock(cache / "locks" / f"{self.path.name}.repo", pause=children.pause):
            self.git("init", "--quiet", "--bare")
            # The URL is given each time, so that its credentials are never written down.
            refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default"]
            refs += ["+refs/remotes/*:refs/remotes/*"]
            self._fetch(url, refs, "--prune", "--update-shallow")

    def git(self, *arguments: str | Path) -> str:
        return git(self._children, self.path, *arguments, **self._variables)

    def find(self, ref: str) -> str | None:
        """Find the full hash of a branch, tag or commit."""
        from_head = ref.split("~")[0].split("^")[0] == "HEAD"
        name = "refs/default" + ref[4:] if from_head and not self._promisor else ref
        try:
            arguments = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
            return self.git("rev-parse", *arguments).strip()
        except GitError:
            return None

    def commit(self, ref: str) -> str:
        """Find a commit, also by a ref that a clone leaves out, such as a pull request's."""
        if ref.startswith("refs/") and not self._promisor:
            self._fetch(self._url, [f"+{ref}:{ref}"])
        if found := self.find(ref):
            return found
        raise BadInput(f"{self.name} has no branch, tag or commit {ref}.")

    def check_out(self, commit: str, folder: Path) -> None:
        """Check a commit out with its history, from which many projects take their version."""
        git(self._children, self.path, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)
        if self._promisor:  # git then fetches the files that it lacks
            git(self._children, folder, "remote", "add", "promisor", self._promisor)
            git(self._children, folder, "config", "remote.promisor.promisor", "true")
        git(self._children, folder, "checkout", "--quiet", "--detach", commit)
        if (folder / ".gitmodules").is_file():
            self._add_submodules(folder)

    def _add_submodules(self, folder: Path) -> None:
        """Check them out too. One that cannot be had is left empty, as a build may not need it."""
        run = functools.partial(git, self._children, folder)
        is_local = os.path.isdir(self._url.removeprefix("file://"))
        origin = self._url
        with contextlib.suppress(GitError):  # relative URLs start from where it was cloned from
            origin = git(self._children, Path(origin), "remote", "get-url", "origin").strip()
        run("remote", "set-url", "origin", origin)
        with contextlib.suppress(GitError):
            paths = run("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
            for key, path in (entry.split("\n", 1) for entry in paths.split("\0") if entry):
                if is_local and os.path.exists(own := os.path.join(self._url, path, ".git")):
                    run("config", f"{key.removesuffix('.path')}.url", os.path.dirname(own))
            # A remote repository may not point at this machine's folders.
            allowed = ("-c", "protocol.file.allow=always") if is_local else ()
            run(*allowed, "submodule", "update", "--quiet", "--init", "--recursive")

    def _fetch(self, url: str, refs: Sequence[str], *flags: str) -> None:
        try:
            self.git("fetch", "--quiet", "--no-write-fetch-head", *flags, "--", url, *refs)
        except GitError as error:
            if any(words in str(error) for words in (*_ABSENT, "couldn't find remote ref")):
                raise BadInput(f"{self.name} cannot be cloned: {error}") from None
            raise


def _with_own_objects(children: Children, clone: Path, objects: Path) -> dict[str, str]:
    """Return the variables under which git fetches what a partial clone lacks into `objects`."""
    theirs = clone / git(children, clone, "rev-parse", "--git-path", "objects").strip()
    (objects / "info").mkdir(parents=True, exist_ok=True)
    alternates, line = objects / "info" / "alternates", f"{theirs}\n"
    if not alternates.exists() or alternates.read_text() != line:
        alternates.write_text(line)
    settings = os.environ.get("GIT_CONFIG_PARAMETERS", "") + " 'maintenance.auto=false'"
    return {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_CONFIG_PARAMETERS": settings.strip()}


def _promisor(children: Children, url: str) -> str | None:
    """For a folder that was cloned with `--filter`, find the remote that has the rest."""
    if os.path.isdir(url):
        with contextlib.suppress(GitError):
            settings = ("config", "--local", "--get-regexp", r"^remote\..*\.promisor$", "true")
            remote = git(children, Path(url), *settings).split()[0].split(".", 1)[1]
            name = remote.removesuffix(".promisor")
            return git(children, Path(url), "remote", "get-url", name).strip()
    return None
