"""What a view asks the app to open. Views post these so that they need not know the app, or one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from textual.message import Message

from ktop.report.help import Shortcut
from ktop.report.sheet import Link

Aspect = Literal["yaml", "events"]


@dataclass
class OpenLink(Message):
    link: Link


@dataclass
class OpenLogs(Message):
    link: Link | None


@dataclass
class OpenObject(Message):
    link: Link | None
    aspect: Aspect


@dataclass
class OpenHelp(Message):
    shortcuts: Sequence[Shortcut]


@dataclass
class OpenWhatIf(Message):
    link: Link | None


@dataclass
class OpenActions(Message):
    link: Link
