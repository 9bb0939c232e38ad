"""Tells clusters apart, since their contexts are often all named `default`."""

import hashlib

from ktop.sources.connection import Connection


def fingerprint(connection: Connection) -> str:
    """A short hash of the server's address and certificate authority. No credential goes into it."""
    url, server = connection.url, connection.profile.server
    address = f"{url.scheme}://{url.host}:{url.port}{url.path.rstrip('/')}"
    authority = server.read_authority()
    # Line endings and a final newline differ between copies of one certificate.
    return hashlib.sha256(address.encode() + b"\n" + b"".join(authority.split())).hexdigest()[:16]
