"""Requests to the API server, as data, so that rules can ask for them without doing I/O."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta


class Address(NamedTuple):
    group: str
    plural: str
    namespace: str = ""
    name: str = ""
    uid: str = ""


def address_of(kind: Kind[Any], meta: Meta) -> Address:
    return Address(group=kind.group, plural=kind.plural, namespace=meta.namespace, name=meta.name, uid=meta.uid)


class Poll(NamedTuple):
    """One read of a kind that cannot be watched: a collection, or one object's subresource."""

    kind: Kind[Any]
    plural: str
    namespace: str
    name: str = ""
    subresource: str = ""


class Write(NamedTuple):
    verb: Literal["patch", "delete", "create"]
    subject: Address
    body: Mapping[str, Any] = {}
    through: Address | None = None
    """The collection in which a command for the subject is created."""

    @property
    def address(self) -> Address:
        return self.through or self.subject
