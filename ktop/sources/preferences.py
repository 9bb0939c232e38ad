"""What the user chose last time: the theme and the resources shown."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_config_path

from ktop.kube.errors import KtopError
from ktop.sources.documents import InputFile


class Preferences(msgspec.Struct):
    version: int = 1
    theme: str = ""
    resources: tuple[str, ...] = ()


def _path() -> Path:
    return user_config_path("ktop") / "settings.json"


def _stored() -> dict[str, Any]:
    try:
        stored = (
            msgspec.json.decode(InputFile(str(_path())).read().strip() or "{}", type=dict[str, Any])
            if _path().exists()
            else {}
        )
        msgspec.convert(stored, Preferences)
    except (msgspec.DecodeError, OSError) as error:
        raise KtopError(f"Ignoring {_path()}: {error}. Fix or delete it.") from None
    return stored


def load_preferences() -> Preferences:
    return msgspec.convert(_stored(), Preferences)


def save_preferences(**changes: object) -> None:
    """Keeps whatever else is in the file, and never replaces one that it cannot read."""
    content = msgspec.json.format(msgspec.json.encode({"version": 1, **_stored(), **changes}))
    try:
        _path().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_path().parent, delete=False) as file:
            file.write(content + b"\n")
        Path(file.name).replace(_path())
    except OSError as error:
        raise KtopError(f"Cannot save {_path()}: {error.strerror}. The choice lasts until ktop exits.") from None
