"""Tells clusters apart, since their contexts are often all named `default`."""

import hashlib

from ktop.sources.connection import Connection
from ktop.sources.credentials import material


def fingerprint(connection: Connection) -> str:
    """A short hash of the server's address and certificate authority. No credential goes into it."""
    url, server = connection.url, connection.profile.server
    address = f"{url.scheme}://{url.host}:{url.port}{url.path.rstrip('/')}"
    authority = material(server.certificate_authority_data, server.certificate_authority, "certificate-authority")
    # Line endings and a final newline differ between copies of one certificate.
    return hashlib.sha256(address.encode() + b"\n" + b"".join(authority.split())).hexdigest()[:16]
