"""Parse, call, draw. The only place that prints."""

import contextlib
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import click

from firstbad.cli.commands import Exit, firstbad
from firstbad.model.basics.text import printable
from firstbad.model.errors import BadInput, MachineFault

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> NoReturn:
    for number in _STOP_SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            signal.signal(number, _interrupt)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, every exit code would read as 0
    gc.set_threshold(20_000)  # imports make many objects, and no garbage
    code: int = Exit.INTERRUPTED
    with contextlib.suppress(KeyboardInterrupt):
        code = invoke(sys.argv[1:])
        _from_now_on(signal.SIG_IGN)  # Python gives up its handlers as it exits
    gc.freeze()  # or Python would walk every object once more as it exits
    sys.exit(code)


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        code = firstbad.main(list(arguments), "firstbad", standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Exit.BAD_INPUT
    except click.ClickException as error:
        return _fail(error.format_message(), Exit.BAD_INPUT, arguments)
    except BadInput as error:
        return _fail(str(error), Exit.BAD_INPUT, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (MachineFault, OSError) as error:
        return _fail(str(error), Exit.MACHINE, arguments)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted. The same command resumes where this one stopped.", err=True)
        return Exit.INTERRUPTED
    except Exception as error:
        # Python's own exit code for this, 1, would say that the repro shows its bug.
        import traceback

        traceback.print_exc()
        return _fail(f"firstbad itself failed: {error!r}.", Exit.MACHINE, arguments)


def _interrupt(number: int, frame: object) -> None:
    # Once only, so that a second Ctrl-C cannot cut the clean-up short.
    _from_now_on(lambda *_: None)
    raise KeyboardInterrupt


def _from_now_on(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _fail(message: str, code: Exit, arguments: Sequence[str]) -> int:
    click.echo(f"error: {printable(message)}", err=True)
    if "--json" in arguments:
        click.echo(json.dumps({"schema": 1, "status": "error", "message": message}))
    return code
