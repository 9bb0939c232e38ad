"""`ktop`: the live screen."""

import asyncio
import contextlib
import os
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial

from ktop.cli.common import lens_for, session_for, wants_ascii
from ktop.cli.names import cluster_flags
from ktop.kube.errors import KtopError
from ktop.monitor.backend import Backend
from ktop.monitor.picture import Origin
from ktop.monitor.session import Session
from ktop.sources.preferences import Preferences, load_preferences, save_preferences


def _claim_terminal() -> None:
    """Keys come from the terminal even when a dump was piped in, and Textual draws on standard error."""
    if not os.isatty(0):
        try:
            os.dup2(os.open(os.ttyname(1), os.O_RDWR), 0)
        except OSError:
            raise KtopError("There is no terminal to read keys from. Use `ktop status` instead.") from None
    if not os.isatty(2):
        os.dup2(1, 2)


def backend_for(args: Namespace) -> Backend:
    """A recording is of one cluster, so it does not follow a switch of context."""

    def connect(context: str) -> Session:
        record_to = args.record if args.record and not context else ""
        return session_for(args, context, record_to, for_the_screen=True)

    return Backend(connect, may_write=args.write)


def _cluster_flags(args: Namespace, first: Origin, shown: Origin) -> list[str]:
    """After a switch of context, kubectl's current one is no longer the one on the screen."""
    context = args.context if shown.label == first.label else shown.label
    return cluster_flags(Namespace(kubeconfig=args.kubeconfig, context=context))


def run(args: Namespace) -> int:
    # The monitor's thread must yield the interpreter quickly, or keys lag while a cluster loads.
    sys.setswitchinterval(0.0005)
    backend = backend_for(args)
    try:
        backend.start(may_prompt=True)
        return _show(args, backend)
    finally:
        backend.stop()


def _show(args: Namespace, backend: Backend) -> int:
    # Textual is slow to import, so that is done while the first lists are on their way.
    from ktop.ui import internals, terminal
    from ktop.ui.app import KtopApp

    try:
        preferences, complaint = load_preferences(), ""
    except KtopError as error:
        preferences, complaint = Preferences(), str(error)
    lens = lens_for(args)
    app = KtopApp(
        backend,
        replace(lens, resources=preferences.resources or lens.resources),
        theme=args.theme or preferences.theme,
        ascii_only=wants_ascii(args),
        save=save_preferences,
        cluster_flags=partial(_cluster_flags, args, backend.picture.origin),
    )
    if args.theme and app.theme != args.theme:
        raise KtopError(f"There is no theme {args.theme!r}. Choose from: {', '.join(sorted(app.available_themes))}.")
    if complaint:
        app.state.flash(complaint, "bad")
    _claim_terminal()
    internals.patch_terminal_input()
    loop = asyncio.new_event_loop()

    def ask_to_exit(status: int) -> None:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: app.exit(return_code=status))

    with terminal.exiting_on_signals(ask_to_exit, backend.stop):
        app.run(loop=loop)
    if app.crash:
        raise app.crash
    return app.return_code or 0
