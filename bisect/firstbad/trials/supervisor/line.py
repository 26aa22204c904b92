"""The supervisor's line to firstbad: pickles come in, and JSON goes out in marked lines.

While a job runs, the mirror's threads put their questions about the Hub through it. So the token
stays with firstbad, and a node needs no network of its own.
"""

import json
import os
import pickle
import queue
import select
import sys
import threading
from collections.abc import Callable
from typing import Any

from firstbad.environments.hub.messages import Reply, Request
from firstbad.trials.supervisor.job import NOTICE, QUESTION, REPLY, SHOWN, Shown

_LONGEST = 900
"""`srun --label` cuts a longer line in two."""

_asking = threading.Lock()
"""Is free only during a job, while no question is open."""
_asking.acquire()
_saying = threading.Lock()
_replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()


def next_request() -> Any:
    """Wait for one. Raises EOFError once firstbad has gone."""
    request = pickle.load(sys.stdin.buffer)
    _asking.release()
    return request


def listen() -> bool:
    """Take what has come during a job, and say whether firstbad is still there."""
    try:
        _replies.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        return False
    return True


def ask(request: Request) -> Reply:
    """For any thread but the main one, which must `listen`."""
    with _asking:
        _say({QUESTION: request.to_dict()})
        return _replies.get()


def notice(message: str) -> None:
    """For the main thread, before a job's first launch."""
    _say({NOTICE: message})


def show(shown: Shown) -> None:
    _say({SHOWN: shown.to_dict()})


def answer(reply: dict[str, Any]) -> None:
    """End a job, once no question is open."""
    listen_until(lambda: _asking.acquire(blocking=False))
    _say(reply)


def listen_until(done: Callable[[], bool]) -> None:
    """Wait for another thread, which may in turn be waiting for firstbad."""
    while not done():
        if select.select([0], [], [], 0.01)[0] and not listen():
            raise EOFError


def _say(message: dict[str, Any]) -> None:
    text = json.dumps(message)
    with _saying:
        for start in (*range(0, len(text), _LONGEST), len(text)):
            # Unbuffered, since Python cannot exit while another thread holds a stream's lock.
            os.write(1, f"{REPLY}{text[start : start + _LONGEST]}|\n".encode())
