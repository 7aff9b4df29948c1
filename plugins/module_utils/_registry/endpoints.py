"""Reads the options that say how to reach a registry."""

from __future__ import annotations

import base64
from typing import TypedDict

from .._problems import Failure
from .._system.reference import parse_address
from .._types import Endpoint


class EndpointParams(TypedDict):
    """The options ENDPOINT of _module.py, as they arrive."""

    address: str | None
    ca_cert: str | None
    cert_dir: str | None
    username: str | None
    password: str | None
    auth: str | None


def endpoint_at(address: str | None, params: EndpointParams, option: str) -> Endpoint:
    """Check the options, and return them with the login in one form. option is their name in errors."""
    if not address:
        raise Failure("bad_setting", f"{option} needs an address", "Give it as [http://]host[:port][/prefix].")
    parse_address(address, f"{option}.address")
    if params["ca_cert"] and "-----BEGIN CERTIFICATE-----" not in params["ca_cert"]:
        remedy = "Give the certificate's text, as lookup('file', PATH) does."
        raise Failure("bad_setting", f"{option}.ca_cert holds no PEM certificate", remedy)
    if bool(params["username"]) != bool(params["password"]):
        raise Failure("bad_setting", f"{option} needs both a username and a password, or neither", "Give both.")
    auth = params["auth"]
    if params["username"]:
        auth = base64.b64encode(f"{params['username']}:{params['password']}".encode()).decode()
    return {
        "address": address.strip(),
        "ca_cert": params["ca_cert"] or None,
        "cert_dir": params["cert_dir"] or None,
        "auth": auth or None,
    }


def read_endpoint(params: EndpointParams | None, option: str) -> Endpoint | None:
    """Return the registry that an option describes, or None if the option is not set."""
    if not params or not any(params.values()):
        return None
    return endpoint_at(params["address"], params, option)
