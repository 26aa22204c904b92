"""Where programs save the user's credentials. No probe may read these."""

import contextlib
import os
import pwd
from collections.abc import Mapping

_IN_HOME = (
    ".ssh", ".gnupg", ".netrc", "_netrc", ".git-credentials", ".pypirc", ".npmrc", ".pgpass",
    ".my.cnf", ".password-store", ".vault-token", ".aws", ".azure", ".boto", ".s3cfg", ".gsutil",
    ".oci", ".kube", ".docker/config.json", ".terraform.d/credentials.tfrc.json", ".databrickscfg",
    ".cargo/credentials", ".cargo/credentials.toml", ".huggingface", ".kaggle", ".comet.config",
    ".mlflow/credentials", "clearml.conf", ".lightning/credentials.json", ".modal.toml",
    ".ngc/config", ".runpod", ".ray/auth_token", ".pip/pip.conf", ".mozilla",
)  # fmt: skip
_OF_THE_HUB = ("token", "stored_tokens")
_FOLDERS = {
    ("XDG_CONFIG_HOME", ".config"): (
        "gcloud", "gh", "glab-cli", "git/credentials", "rclone", "kaggle", "containers/auth.json",
        "pip/pip.conf", "pypoetry/auth.toml", "wandb", "doctl", "google-chrome", "chromium",
    ),
    ("XDG_DATA_HOME", ".local/share"): ("keyrings", "python_keyring", "uv/credentials"),
    ("XDG_CACHE_HOME", ".cache"): tuple(f"huggingface/{name}" for name in _OF_THE_HUB),
    ("HF_HOME", ".cache/huggingface"): _OF_THE_HUB,
    ("DOCKER_CONFIG", ".docker"): ("config.json",),
}  # fmt: skip
_VARIABLES = (
    "HF_TOKEN_PATH", "NETRC", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "KUBECONFIG",
    "GH_CONFIG_DIR", "GNUPGHOME", "KAGGLE_CONFIG_DIR", "PGPASSFILE", "WANDB_CREDENTIALS_FILE",
)  # fmt: skip
_OF_THE_MACHINE = ("/run/secrets", "/var/run/secrets")


def saved_logins(variables: Mapping[str, str]) -> tuple[str, ...]:
    """List the files and folders that are there, by their real paths."""
    homes = {*filter(None, [variables.get("HOME")])}
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    paths = [f"{home}/{name}" for home in homes for name in _IN_HOME]
    for (variable, usual), names in _FOLDERS.items():
        folders = [*(f"{home}/{usual}" for home in homes), variables.get(variable)]
        paths += [f"{folder}/{name}" for folder in folders if folder for name in names]
    paths += [path for name in _VARIABLES for path in variables.get(name, "").split(os.pathsep)]
    there = filter(os.path.exists, map(os.path.expanduser, (*paths, *_OF_THE_MACHINE)))
    real = {os.path.realpath(path) for path in there} - {*map(os.path.realpath, homes), "/"}
    # /dev/null is the usual way to say that there is none.
    return tuple(sorted(path for path in real if os.path.isfile(path) or os.path.isdir(path)))
