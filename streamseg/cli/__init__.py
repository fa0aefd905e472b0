"""The command line. Each command is the function NAME in the module NAME, imported on demand.

`--help` imports every command module, so each must import slow dependencies lazily.
"""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import NoReturn
lazy from glob import glob

import click

from streamseg.cli import logs
from streamseg.core.redaction import redact_secrets
from streamseg.core.text import describe_exception
from streamseg.errors import StreamsegError
from streamseg.runtime.signals import reload_signal

COMMANDS = [
    *("run", "check", "listen", "events", "export", "stills", "split"),
    *("learn", "tags", "index", "search", "keygen", "schema", "demo"),
    *("accept-view", "backup", "restore"),
]

# The imports allocate about 150,000 container objects and little garbage, so the first collection is later.
_STARTUP_GC_THRESHOLD_OBJECTS = 250_000
_GC_THRESHOLD_OBJECTS = 50_000

log = logging.getLogger("streamseg")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"{__name__}.{name}"), name) if cmd_name in COMMANDS else None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamseg")
def commands() -> None:
    """Shots, tags and activities from live or recorded video, as events."""


def main() -> NoReturn:
    """Run the command in `sys.argv` and exit the process."""
    if sys.argv[1:2] == ["run"]:  # before the slow imports; a hangup still terminates the other commands
        reload_signal.install_handler()
    # Streams and decoders already use every core; BLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_STARTUP_GC_THRESHOLD_OBJECTS)
    gc.callbacks.append(_lower_gc_threshold)
    sys.setswitchinterval(0.001)  # a decoder needs the GIL between frames, also during that import
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.configure_logging()
    logs.set_format(os.environ.get("STREAMSEG_LOG_FORMAT"))
    exit_status = _run_command(expand_wildcards(sys.argv[1:]) if os.name == "nt" else sys.argv[1:])
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_DFL)
    logs.flush_queue()
    # Interpreter shutdown takes 0.1 s, joins threads that are blocked or compiling, and prints an error if
    # output is still buffered for a closed pipe. Every command flushes as it writes.
    os._exit(exit_status)


def _lower_gc_threshold(phase: str, info: dict[str, int]) -> None:
    gc.set_threshold(_GC_THRESHOLD_OBJECTS)


def _run_command(arguments: list[str]) -> int:
    try:
        with commands.make_context("streamseg", list(arguments)) as context:
            commands.invoke(context)
    except click.exceptions.Exit as request:
        return request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        # click quotes invalid arguments, and a misplaced URL may contain a secret, even after a space.
        urls = [argument for argument in arguments if "://" in argument]
        log.error("%s", redact_secrets(error.format_message(), urls))
        return error.exit_code
    except StreamsegError as error:
        log.error("%s", error)
        return error.exit_status
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        log.error("interrupted")
        return 1
    except Exception as error:
        log.error("%s", describe_exception(error))
        return 1
    return 0


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Replace each argument that has `*` or `?` with the matching paths, sorted. Without a match it stays.

    click's own expansion is not used: it substitutes `%NAME%` and `$NAME`, which corrupts URLs.
    """
    expanded = []
    for argument in arguments:
        is_pattern = ("*" in argument or "?" in argument) and "://" not in argument
        # On Windows a bracket is an ordinary character of a file name.
        paths = sorted(glob(argument.replace("[", "[[]"))) if is_pattern else []  # noqa: PTH207 - may be absolute
        expanded += paths or [argument]
    return expanded
