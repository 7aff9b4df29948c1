"""The login that lets the cluster's hosts pull: its password, the hash that Distribution checks, and its way to the controller.

It is a password and not a client certificate, because Apptainer cannot show one.
"""

from __future__ import annotations

import base64
import ctypes
import hashlib
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import fileio
from .._system.host import Host

USERNAME = "torchyard"
# Distribution hashes anew for every request. The lowest cost will do, since nobody can guess 256 random bits.
BCRYPT = "$2b$04$"
LIBCRYPT = "libcrypt.so.1"
NONCE_BYTES = 16


def _bcrypt(password: str, setting: str) -> str:
    """Hash with the system's library. Distribution takes only bcrypt, which neither openssl nor Python 3.13 has."""
    try:
        crypt = ctypes.CDLL(LIBCRYPT).crypt
    except OSError:
        hashed = b""
    else:
        crypt.restype = ctypes.c_char_p
        hashed = crypt(password.encode(), setting.encode()) or b""
    if not hashed.startswith(BCRYPT.encode()):
        remedy = "Install libxcrypt there, or put another host in its group. pytorch_registry_anonymous=true needs no login."
        raise Failure("registry_failed", f"The registry's login needs bcrypt, and this host has no {LIBCRYPT} with it", remedy)
    return hashed.decode()


@dataclass(frozen=True)
class Login:
    folder: Path

    @property
    def htpasswd(self) -> Path:
        return self.folder / "htpasswd"

    @property
    def _password_file(self) -> Path:
        return self.folder / "password"

    def _password(self) -> str | None:
        """None if there is none yet, or if it is damaged."""
        text = Host().read(str(self._password_file))
        return text if re.fullmatch(r"[0-9a-f]{64}", text) else None

    def auth(self) -> str | None:
        """Return user:password in base64."""
        password = self._password()
        return base64.b64encode(f"{USERNAME}:{password}".encode()).decode() if password else None

    def ensure(self, group: int, anonymous: bool, check: bool) -> bool:
        """Make the password if it is missing, and its hash for the registry's group. Return whether anything was needed.

        A registry that anybody may pull from has a password too, so that its nodes are ready when it is closed.
        """
        password = self._password() or secrets.token_hex(32)
        changed = fileio.write(self._password_file, f"{password}\n", 0o600, check)
        if anonymous:
            return changed
        # With the salt that is there, an unchanged password gives an unchanged file.
        stored = re.match(rf"{USERNAME}:({re.escape(BCRYPT)}[./A-Za-z0-9]{{22}})", Host().read(str(self.htpasswd)))
        hashed = _bcrypt(password, stored[1] if stored else BCRYPT + secrets.token_hex(11))
        return fileio.write(self.htpasswd, f"{USERNAME}:{hashed}\n", 0o640, check, group) or changed


def _masked(data: bytes, key: str, nonce: bytes) -> bytes:
    stream = hashlib.shake_256(key.encode() + nonce).digest(len(data))
    return bytes(one ^ other for one, other in zip(data, stream))


def seal(auth: str, key: str) -> str:
    """Hide a login from whoever reads Ansible's output, which at -vvv has all that a module prints. key is a no_log option."""
    nonce = secrets.token_bytes(NONCE_BYTES)
    return (nonce + _masked(auth.encode(), key, nonce)).hex()


def unseal(sealed: str, key: str) -> str:
    data = bytes.fromhex(sealed)
    return _masked(data[NONCE_BYTES:], key, data[:NONCE_BYTES]).decode()
