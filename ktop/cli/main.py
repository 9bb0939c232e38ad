"""The entry point: runs a command, and turns whatever goes wrong into a line and a status."""

import gc
import importlib
import logging
import sys
import traceback
from argparse import Namespace
from typing import NoReturn

from ktop import __version__
from ktop.cli import exit_status, streams
from ktop.cli.arguments import parse
from ktop.kube.errors import KtopError

log = logging.getLogger("ktop")


def _start_log(path: str) -> None:
    handler: logging.Handler = logging.NullHandler()
    if path:
        try:
            handler = logging.FileHandler(path, encoding="ascii", errors="backslashreplace")
        except OSError as error:
            raise KtopError(f"Cannot write {path}: {error.strerror}. Give --log another path.") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)r"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())  # Libraries must not print over the screen.
    log.info("ktop %s on Python %s", __version__, sys.version.split()[0])


def _innermost(error: BaseException) -> BaseException:
    """Task groups wrap an error in a group, and Textual's workers keep it as `error`."""
    if isinstance(error, BaseExceptionGroup):
        return _innermost(error.exceptions[0])
    if isinstance(wrapped := getattr(error, "error", None), BaseException):
        return _innermost(wrapped)
    return error


def _crash_report(error: BaseException) -> str:
    """Where it happened, and no values: any message or variable may hold a credential."""
    frames = "".join(
        f"  {frame.filename}:{frame.lineno} in {frame.name}\n" for frame in traceback.extract_tb(error.__traceback__)
    )
    log.info("crash: %s\n%s", type(error).__name__, frames)
    return f"{frames}ktop: internal error ({type(error).__name__}). Please report it with the lines above."


def _complaint(error: BaseException) -> str:
    from ktop.report.text import safe

    if isinstance(error, ExceptionGroup):
        error = error.subgroup(KtopError) or error
    error = _innermost(error)
    if isinstance(error, KtopError):
        return f"ktop: {safe(str(error))}"
    return _crash_report(error)


def _run_command(arguments: list[str] | Namespace) -> int:
    try:
        args = arguments if isinstance(arguments, Namespace) else parse(arguments)
    except SystemExit as parser_exit:  # After --help, --version or wrong usage.
        return int(parser_exit.code or exit_status.SUCCESS)
    # Imported here, so that `--help` is instant.
    from ktop.cli import outcome

    _start_log(args.log)
    command = args.command or ("screen" if sys.stdout.isatty() else "status")
    if command == "status" and args.record:
        raise KtopError("--record needs a terminal. Use `ktop record FILE` instead.")
    module = importlib.import_module(f"ktop.cli.{command.replace('-', '_')}")
    return outcome.status_of(command, lambda: module.run(args))


def run(args: list[str] | Namespace) -> int:
    """The one path from a command line, as words or already parsed, to its exit status."""
    try:
        try:
            status = _run_command(args)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = exit_status.INTERRUPTED
    except Exception as error:
        print(_complaint(error), file=sys.stderr)
        status = exit_status.ERROR
    sys.stderr.flush()
    if status == exit_status.SUCCESS and streams.has_lost_output():
        return exit_status.ERROR
    return status


def main() -> NoReturn:
    streams.guard()
    # The default would scan a large cluster over and over as it loads. Much higher, and the cycles that every repaint
    # and every cut connection leave behind would pile up for hours.
    gc.set_threshold(5_000, 5, 10)
    status = run(sys.argv[1:])
    logging.shutdown()
    gc.freeze()  # Nothing is gained by collecting on the way out.
    sys.exit(status)
