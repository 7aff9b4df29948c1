"""The registry's CA, its server certificate, and the client certificate that allows pushing."""

from __future__ import annotations

import ipaddress
import secrets
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .._system import fileio, process

DAY = 86400
CA_DAYS, LEAF_DAYS, RENEW_DAYS = 7300, 825, 180
CA_EXTENSIONS = "basicConstraints=critical,CA:TRUE,pathlen:0\nkeyUsage=critical,keyCertSign,cRLSign\nsubjectKeyIdentifier=hash\n"
LEAF_EXTENSIONS = "basicConstraints=CA:FALSE\nkeyUsage=critical,digitalSignature\nauthorityKeyIdentifier=keyid\n"


def _openssl(*words: object) -> process.Outcome:
    return process.run(["openssl", *map(str, words)], 60)


def _make(*words: object) -> str:
    return _openssl(*words).require("Making the registry's certificates", "registry_failed")


def _is_ip(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Certificates:
    folder: Path

    @property
    def ca(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def client_folder(self) -> Path:
        """Laid out as skopeo's --cert-dir wants it. Only root can read it, so only root can push."""
        return self.folder / "push"

    def _lasts(self, certificate: Path, key: Path, *demands: str) -> bool:
        later = int(time.time()) + RENEW_DAYS * DAY
        return key.exists() and _openssl("verify", "-attime", later, "-CAfile", self.ca, *demands, certificate).ok

    def _issue(self, certificate: Path, key: Path, subject: str, extensions: str, group: int = -1) -> None:
        """The key stays across renewals, so that an interruption cannot leave a pair that does not match."""
        if not key.exists():
            certificate.unlink(missing_ok=True)
            text = _make("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
            fileio.write(key, text, 0o600 if group < 0 else 0o640, group=group)
        is_ca = certificate == self.ca
        signer = ["-signkey", key, "-days", CA_DAYS] if is_ca else ["-CA", self.ca, "-CAkey", self.folder / "ca.key", "-days", LEAF_DAYS]
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "extensions").write_text(extensions)
            _make("req", "-new", "-key", key, "-subj", f"/CN={subject}", "-out", f"{scratch}/request")
            options = ["-set_serial", secrets.randbits(120), "-extfile", f"{scratch}/extensions", "-sha256"]
            fileio.write(certificate, _make("x509", "-req", "-in", f"{scratch}/request", *signer, *options))

    def ensure(self, name: str, group: int, check: bool) -> bool:
        """Make whatever is missing, near its end, or for another name. Returns whether anything was."""
        name = name.strip("[]")
        ca_key, server, client = self.folder / "ca.key", self.folder / "server.crt", self.client_folder / "client.cert"
        names = ",".join(f"{'IP' if _is_ip(each) else 'DNS'}:{each}" for each in dict.fromkeys((name, "localhost", "127.0.0.1")))
        wanted = [
            (self.ca, ca_key, [], "Torchyard registry CA", CA_EXTENSIONS, -1),
            (server, server.with_suffix(".key"), ["-verify_ip" if _is_ip(name) else "-verify_hostname", name], "Torchyard registry",
             f"{LEAF_EXTENSIONS}extendedKeyUsage=serverAuth\nsubjectAltName={names}\n", group),
            (client, client.with_suffix(".key"), [], "Torchyard admin", f"{LEAF_EXTENSIONS}extendedKeyUsage=clientAuth\n", -1),
        ]  # fmt: skip
        if not check:
            fileio.make_folder(self.client_folder, 0o700)
        changed = False
        for certificate, key, demands, subject, extensions, owner in wanted:
            if not self._lasts(certificate, key, *demands):
                if check:
                    return True
                self._issue(certificate, key, subject, extensions, owner)
                changed = True
        return fileio.write(self.client_folder / "ca.crt", self.ca.read_text(), check=check) or changed
