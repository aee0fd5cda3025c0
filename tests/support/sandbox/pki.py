"""One throwaway certificate authority for a run."""

import functools
import ssl

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.sandbox.process import workdir

CA = trustme.CA()
USER_CA = trustme.CA()  # The API server knows users by its certificates, and by no others.
ADMIN_SERVER_NAME = "admin.proxy.test"


class Identity:
    """A certificate and its key, good for servers and clients alike."""

    def __init__(self, leaf):
        self.cert_pem = b"".join(pem.bytes() for pem in leaf.cert_chain_pems).decode()
        self.key_pem = leaf.private_key_pem.bytes().decode()

    @functools.cached_property
    def cert_file(self):
        return _write("tls.crt", self.cert_pem)

    @functools.cached_property
    def key_file(self):
        return _write("tls.key", self.key_pem)

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert_file, self.key_file)
        return context


def issue(*names, ca=CA, **options):
    """A name with a scheme is a URI."""
    uris = [name for name in names if "://" in name]
    leaf = ca.issue_cert(*(name for name in names if name not in uris), **options)
    return Identity(_with_uris(leaf, uris, ca) if uris else leaf)


def _with_uris(leaf, uris, ca):
    """trustme writes none, so its certificate is signed again."""
    old = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    validity = old.not_valid_before_utc, old.not_valid_after_utc
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), old.serial_number, *validity)
    for extension in old.extensions:
        value = extension.value
        if isinstance(value, x509.SubjectAlternativeName):
            value = x509.SubjectAlternativeName([*value, *map(x509.UniformResourceIdentifier, uris)])
        builder = builder.add_extension(value, extension.critical)
    new = builder.sign(serialization.load_pem_private_key(ca.private_key_pem.bytes(), None), hashes.SHA256())
    return trustme.LeafCert(leaf.private_key_pem.bytes(), new.public_bytes(serialization.Encoding.PEM), [])


@functools.cache
def ca_file():
    return _write("ca.crt", CA.cert_pem.bytes().decode())


@functools.cache
def user_ca_file():
    return _write("ca.crt", USER_CA.cert_pem.bytes().decode())


def client_context(identity=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    CA.configure_trust(context)
    if identity:
        context.load_cert_chain(identity.cert_file, identity.key_file)
    return context


def unverified_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _write(name, text):
    path = workdir("pki") / name
    path.write_text(text)
    return path
