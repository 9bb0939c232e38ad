"""TLS settings that trust what kubectl trusts."""

import ssl
import tempfile
from pathlib import Path

from ktop.kube.errors import KtopError
from ktop.sources.credentials import ClientCertificate
from ktop.sources.kubeconfig import Server


class _Context(ssl.SSLContext):
    """Applies tls-server-name itself, because the SOCKS connector ignores the name that a request gives it."""

    server_name = ""

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        return super().wrap_bio(
            incoming,
            outgoing,
            server_side=server_side,
            server_hostname=self.server_name or server_hostname,
            session=session,
        )


def tls_context(server: Server, certificate: ClientCertificate | None) -> ssl.SSLContext:
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server.tls_server_name
    try:
        _trust(context, server)
        if certificate:
            _present(context, certificate)
    except ssl.SSLError as error:
        cause = error.reason or "it is not in PEM format"
        raise KtopError(f"The kubeconfig's certificate or key is unusable ({cause}). Get a fresh one.") from None
    return context


def _trust(context: ssl.SSLContext, server: Server) -> None:
    authority = server.read_authority()
    if server.insecure_skip_tls_verify:
        if authority:
            raise KtopError("The kubeconfig has both a certificate authority and insecure-skip-tls-verify. Remove one.")
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return
    # Go trusts any certificate that it is given, not only a root, and looks for the host only in alternative names.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if authority:
        # Only the comments in a bundle can be anything but ASCII, which the ssl module refuses.
        context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore") + "\n")
    else:
        context.load_default_certs()


def _present(context: ssl.SSLContext, certificate: ClientCertificate) -> None:
    # The ssl module reads keys only from files. This one exists for as long as that takes.
    with tempfile.TemporaryDirectory(prefix="ktop-") as folder:
        path = Path(folder, "client.pem")
        path.write_bytes(certificate.chain + b"\n" + certificate.key)
        # Without a password, OpenSSL would ask for an encrypted key's on the terminal.
        context.load_cert_chain(path, password="")
