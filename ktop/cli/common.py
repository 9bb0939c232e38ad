"""Puts the layers together, and prints."""

import asyncio
import contextlib
import getpass
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from typing import Any

import msgspec

from ktop.cli import outcome
from ktop.kube.selectors import parse_selector
from ktop.kube.yaml_output import dump_yaml
from ktop.model.people import UserRule
from ktop.monitor.picture import Picture
from ktop.monitor.replay import FileSession
from ktop.monitor.session import Session
from ktop.monitor.setup import Setup
from ktop.report.health import warnings
from ktop.report.lens import Lens, Selection
from ktop.report.sheet import Scene
from ktop.report.text import Line, Role, safe, to_ascii
from ktop.sources.files import Files
from ktop.sources.gpu_metrics.setting import Pace, Setting, parse_setting
from ktop.sources.recording import Recorder
from ktop.systems.gangs.system import Gangs
from ktop.systems.kai.system import Kai
from ktop.systems.kueue.system import Kueue
from ktop.systems.nodes.system import Nodes
from ktop.systems.references.system import References
from ktop.systems.resourcequota.system import ResourceQuotas
from ktop.systems.volcano.system import Volcano
from ktop.systems.workflows.system import Workflows

# From the outermost gate in.
SYSTEMS = (Kueue(), Volcano(), Kai(), Workflows(), ResourceQuotas(), Gangs(), Nodes(), References())
_PIPE_WIDTH = 130
# It waits for a rack, an idle notebook is in its way, and it has remedies.
_MOST_TELLING_IN_THE_DEMO = "language", "pretrain-51"
_USER_IN_THE_DEMO = "lena"
_COMMANDS_WITHOUT_GPU_USE = ("wait", "fit", "what-if")
_COLOURS: dict[Role, str] = {
    "dim": "2",
    "track": "2",
    "strong": "1",
    "accent": "36",
    "good": "32",
    "busy": "33",
    "warn": "33",
    "bad": "1;31",
    "borrowed": "35",
}


def setup_for(args: Namespace) -> Setup:
    return Setup(SYSTEMS, UserRule(args.user_label))


def files_for(args: Namespace, setup: Setup) -> Files:
    """They are opened once, since a command may go through them twice and a pipe can be read only once."""
    opened: Files | None = getattr(args, "opened_files", None)
    if not opened:
        paths = [str(files("ktop") / "demo.jsonl.gz")] if args.demo else args.files
        opened = args.opened_files = Files(paths, setup.decoder)
    return opened


def _gpu_setting(args: Namespace, context: str) -> Setting:
    setting = parse_setting(args.gpu_metrics, args.gpu_metrics_token)
    if setting == "off" or args.command in _COMMANDS_WITHOUT_GPU_USE:
        return "off"
    # A source that the user named is of one cluster, and must not be sent the token of another.
    return setting if context in ("", args.context) else "auto"


def session_for(args: Namespace, context: str = "", recording: str = "", for_the_screen: bool = False) -> Session:
    setup, gpu_setting = setup_for(args), _gpu_setting(args, context)
    if args.files or args.demo:
        setup.looks_back = for_the_screen
        return FileSession(setup, files_for(args, setup), args.at, "demo" if args.demo else "")
    # Imported here, because reading a small file takes less time than importing the HTTP client.
    from ktop.monitor.live import LiveSession
    from ktop.sources.cluster import Cluster
    from ktop.sources.connection import Timing
    from ktop.sources.kubeconfig import Target

    target = Target(args.kubeconfig, context or args.context, args.as_user, tuple(args.as_groups))
    cluster = Cluster(target, setup.decoder, Timing(), args.namespace)
    new_recorder = partial(Recorder, recording, setup.decoder, args.force) if recording else None
    session = LiveSession(setup, cluster, new_recorder, keeps_history=not args.no_history)
    session.read_gpu_use(gpu_setting, Pace())
    return session


def picture_once(session: Session) -> Picture:
    async def read() -> Picture:
        await session.connect(may_prompt=True)
        return await session.once()

    return warned_about(asyncio.run(read()))


def warn(text: str) -> None:
    """On standard error, so that a script's output stays clean."""
    print(f"ktop: {safe(text)}", file=sys.stderr)


def warned_about(picture: Picture) -> Picture:
    """Every picture that a command answers from comes through here, so that a failed read reaches its exit status."""
    outcome.rests_on(picture)
    for text, role in warnings(picture, picture.time):
        if role == "warn" and picture.malformed:
            warn(f"{text} (first: {picture.malformed[0]})")
        elif role != "dim":
            warn(text)
    return picture


def lens_for(args: Namespace) -> Lens:
    login = ""
    with contextlib.suppress(KeyError, OSError):
        login = getpass.getuser()
    is_demo_screen = args.demo and not (args.command or args.me)
    return Lens(
        namespace=args.namespace,
        selector=parse_selector(args.selector),
        me=(args.me,) if args.me else (),
        login=_USER_IN_THE_DEMO if is_demo_screen else login,
        featured=_MOST_TELLING_IN_THE_DEMO if is_demo_screen else None,
        mine=args.mine,
        sort=args.sort_by,
    )


def scene_for(args: Namespace, picture: Picture) -> Scene:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    return Scene(picture, Selection(picture, lens_for(args)), picture.time, width)


def wants_ascii(args: Namespace) -> bool:
    """Python writes UTF-8 under the C locale, but a terminal that was left in it may not read that."""
    is_c_locale = os.environ.get("LC_ALL") in ("C", "POSIX")
    return bool(args.ascii) or is_c_locale or (sys.stdout.encoding or "").lower().replace("-", "") != "utf8"


def _painted(text: str, role: Role) -> str:
    if text and role in _COLOURS:
        return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m"
    return text


def print_lines(args: Namespace, lines: Iterable[Line]) -> None:
    is_coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
    is_ascii = wants_ascii(args)
    for line in lines:
        if is_coloured:
            text = "".join(_painted(safe(part), role) for part, role in line)
        else:
            text = "".join(safe(part) for part, _ in line)
        if is_ascii:
            text = to_ascii(text)
        print(text.rstrip())


def print_data(args: Namespace, data: dict[str, Any]) -> None:
    """Both formats escape all that is not printable ASCII."""
    if args.output == "yaml":
        print(dump_yaml([msgspec.to_builtins(data)]), end="")
    else:
        import json

        print(msgspec.json.format(json.dumps(data)).replace("\x7f", "\\u007f"))
