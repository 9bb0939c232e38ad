"""The entry point: runs a command, and turns whatever goes wrong into a line and a status."""

import gc
import importlib
import logging
import os
import sys
import traceback
from argparse import Namespace
from typing import NoReturn

from ktop import __version__
from ktop.cli.arguments import parse
from ktop.kube.errors import KtopError

log = logging.getLogger("ktop")


def _start_log(path: str) -> None:
    try:
        handler = (
            logging.FileHandler(path, encoding="ascii", errors="backslashreplace") if path else logging.NullHandler()
        )
    except OSError as error:
        raise KtopError(f"Cannot write {path}: {error.strerror}. Give --log another path.") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)r"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())  # libraries must not print over the screen
    log.info("ktop %s on Python %s", __version__, sys.version.split()[0])


def _crash_report(error: BaseException) -> str:
    """Where it happened, and no values: any message or variable may hold a credential."""
    while inner := next(iter(getattr(error, "exceptions", ())), None) or getattr(error, "error", None):
        error = inner
    frames = "".join(
        f"  {frame.filename}:{frame.lineno} in {frame.name}\n" for frame in traceback.extract_tb(error.__traceback__)
    )
    log.info("crash: %s\n%s", type(error).__name__, frames)
    return f"{frames}ktop: internal error ({type(error).__name__}). Please report it with the lines above."


def run(args: Namespace) -> int:
    from ktop.report.text import safe

    try:
        _start_log(args.log)
        command = args.command or ("screen" if sys.stdout.isatty() else "status")
        if command == "status" and args.record:
            raise KtopError("--record needs a terminal. Use `ktop record FILE` instead.")
        status: int = importlib.import_module(f"ktop.cli.{command}").run(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        expected = error.subgroup(KtopError) if isinstance(error, ExceptionGroup) else error
        while isinstance(expected, ExceptionGroup):
            expected = expected.exceptions[0]
        print(
            f"ktop: {safe(str(expected))}" if isinstance(expected, KtopError) else _crash_report(error), file=sys.stderr
        )
        return 1


def main() -> NoReturn:
    args = parse(None)
    # The default would scan a large cluster over and over as it loads. Much higher, and the cycles that every repaint
    # and every cut connection leave behind would pile up for hours.
    gc.set_threshold(5_000, 5, 10)
    status = run(args)
    sys.stderr.flush()
    logging.shutdown()
    gc.freeze()  # nothing is gained by collecting on the way out
    sys.exit(status)
