"""What a patch that ktop proposes is for: one record for each purpose, which `report` puts into words."""

from ktop.kube.meta import Record
from ktop.kube.selectors import Taint


class Purpose(Record):
    pass


class Resize(Purpose):
    resource: str
    """As a ResourceQuota writes it, where only the limit changes."""
    amount: int
    was: int
    per: str = "pod"


class Rename(Purpose):
    noun: str
    wrong: str
    right: str


class Tolerate(Purpose):
    taint: Taint


class DropSelector(Purpose):
    key: str


class DropAffinity(Purpose):
    pass


class UseFlavor(Purpose):
    flavor: str


class LoosenTopology(Purpose):
    was: str
    required: str
    """The label of a wider level. Empty if the level that it required is now only preferred."""


class Resume(Purpose):
    pass


class AdmitNamespace(Purpose):
    namespace: str
    queue: str


class CoverResource(Purpose):
    queue: str
    resource: str
    amount: int
