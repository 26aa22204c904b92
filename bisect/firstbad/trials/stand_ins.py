"""Choose the packages that a probe without real GPUs gets a stand-in for. Pure."""

import re

from firstbad.model.evidence import Evidence, RankEvidence
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Repro
from firstbad.model.stand_ins import BUILT_WITH_CUDA, FLASH_ATTN
from firstbad.model.trial import Instrument, Trial

# Where transformers is asked for flash attention and lacks it, or turns to the Hub's build of it.
_NOT_THERE = re.compile(
    r"flash_attn seems to be not installed|FlashAttention2 doesn't seem to be installed"
    r"|Flash Attention 2(\.0)? is not available|kernels-community/flash-attn2?\b"
    r"|needs a real GPU: _flash_attn"
)
_COMMIT = re.compile(r"\+[0-9a-f]{40}$")
_NO_MODULE = "ModuleNotFoundError: No module named 'flash_attn'"
_ABOUT_THE_LACK = re.compile(r"ImportError|ModuleNotFound|No module named|installed|not available")


def replaced_in(lock: Lock, repro: Repro) -> dict[str, str]:
    """Name them, with their versions. Without any GPU, a wheel does what it does for its user."""
    pins = (pin for pin in lock.pins if pin.name in BUILT_WITH_CUDA and "torch" in lock.versions)
    return {
        pin.name: _COMMIT.sub("", pin.version)
        for pin in pins
        if repro.virtual_gpus or not pin.has_wheel or (pin.url and ".whl" not in pin.url)
    }


def may_be_unlisted(repro: Repro) -> bool:
    """Whether its user may have flash-attn without saying so, as it is installed by hand."""
    is_the_bug = any(map(_ABOUT_THE_LACK.search, repro.expect))
    return bool(repro.virtual_gpus) and repro.mentions_flash_attention and not is_the_bug


def lacked(run: Evidence, trial: Trial) -> dict[str, str]:
    """Name what to stand in for in a second run, if the first ended for want of it.

    It is not there from the start, since libraries do otherwise as soon as they see it.
    """
    if Instrument.STAND_INS not in trial.instruments or FLASH_ATTN in trial.lock.versions:
        return {}
    if not any(map(_asked_in_vain, (*run.ranks, *run.failures))):
        return {}
    # Before 4.47, transformers cannot take the fifth result of the later `unpad_input`.
    transformers = trial.lock.versions.get("transformers", "")
    is_old = re.match(r"4\.([0-3]?\d|4[0-6])\.", transformers)
    return {FLASH_ATTN: "2.6.3" if is_old else BUILT_WITH_CUDA[FLASH_ATTN].newest}


def _asked_in_vain(rank: RankEvidence) -> bool:
    """A library's own import does not count: to need it all of a sudden is a regression."""
    own_import = rank.real.error == _NO_MODULE and rank.real.in_repro
    return own_import or any(_NOT_THERE.search(cause.error) for cause in rank.chain)
