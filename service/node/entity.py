"""How the node presents itself, as either side of an association."""

import ssl
from importlib.metadata import version

from pynetdicom import AE

from service.errors import HabitusError
from service.logs import describe
from service.node.peers import ClientTls, ServerTls

IMPLEMENTATION_UID = "2.25.206168304170872561494451356627529382497"
IMPLEMENTATION_VERSION = f"HABITUS_{version('habitus')}"[:16]


def application_entity(ae_title: str, timeout_seconds: float) -> AE:
    ae = AE(ae_title)
    ae.implementation_class_uid = IMPLEMENTATION_UID
    ae.implementation_version_name = IMPLEMENTATION_VERSION
    ae.connection_timeout = ae.acse_timeout = timeout_seconds
    ae.dimse_timeout = ae.network_timeout = timeout_seconds
    return ae


def tls_context(tls: ServerTls | ClientTls) -> ssl.SSLContext:
    """TLS 1.2 or later. A client checks the server's name as well as its signature."""
    server = isinstance(tls, ServerTls)
    purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
    try:
        context = ssl.create_default_context(purpose, cafile=tls.ca)
        if tls.certificate is not None:
            # An empty password makes an encrypted key an error instead of a prompt.
            context.load_cert_chain(tls.certificate, tls.private_key, password="")
    except OSError as error:
        paths = ", ".join(str(path) for _, path in tls if path is not None)
        raise HabitusError(
            f"Cannot load {paths} as PEM files without a password: {describe(error)}"
        ) from None
    if server and tls.ca is not None:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
