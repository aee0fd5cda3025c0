"""Thousands of different CA certificates, quickly."""

import ssl
from functools import cache

import trustme

_NAME = b"authority-00000000"


def authority(number):
    """Only its name differs. That spoils its signature, which nothing checks on a root."""
    return ssl.DER_cert_to_PEM_cert(_template().replace(_NAME, b"authority-%08d" % number))


@cache
def _template():
    return ssl.PEM_cert_to_DER_cert(
        trustme.CA(organization_unit_name=_NAME.decode()).cert_pem.bytes().decode()
    )
