"""What the scripts of one process share. Every check runs, and all that fail are listed."""

import contextlib
import re
import sys
import traceback

import torch

CPU, FIRST = torch.device("cpu"), torch.device("cuda", 0)
SECOND = torch.device("cuda", torch.cuda.device_count() - 1)


@contextlib.contextmanager
def raises(pattern):
    try:
        yield
    except Exception as error:
        assert re.search(pattern, str(error)), repr(error)
    else:
        raise AssertionError(f"no error like {pattern!r}")


def ones(*shape, device="cuda", **options):
    return torch.ones(shape, device=device, **options)


def since(version):
    """Leave a check out under an older torch."""
    return lambda check: check if torch.__version__ >= version else None


def run_all(members):
    failed = []
    for name, check in list(members.items()):
        if name.startswith("check_") and check and (name in sys.argv or not sys.argv[1:]):
            torch.manual_seed(0)
            try:
                check()
            except Exception:
                print(traceback.format_exc())
                failed.append(name)
    assert not failed, failed
