"""A command that is left running to collect history must not fail at that in silence."""

from ktop.cli.common import warn
from ktop.monitor.picture import Picture
from ktop.report.pages.kept import faults_in_words


class StoreFaults:
    """Warns of each fault of the kept history when it begins."""

    def __init__(self) -> None:
        self._standing: list[str] = []

    def update(self, picture: Picture) -> None:
        faults = list(faults_in_words(picture.past.store))
        for fault in faults:
            if fault not in self._standing:
                warn(fault)
        self._standing = faults
