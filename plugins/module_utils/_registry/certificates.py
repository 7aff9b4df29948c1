"""The registry's CA, its server certificate, and the client certificate that allows pushing."""

from __future__ import annotations

import ipaddress
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .._system import fileio, process
from .._system.own_registry import CA_SUBJECT

DAY = 86400
CA_DAYS, LEAF_DAYS, RENEW_DAYS = 7300, 825, 180
BACKDATED = 3600  # seconds by which a client's clock may be behind
# Before OpenSSL 3.4, only "openssl ca" can choose when a certificate starts. It needs these settings, and an empty file named index.
SIGNING_CONFIG = """[ca]
default_ca=ours
[ours]
database=index
new_certs_dir=.
rand_serial=yes
default_md=sha256
policy=names
[names]
commonName=supplied
"""
CA_EXTENSIONS = "basicConstraints=critical,CA:TRUE,pathlen:0\nkeyUsage=critical,keyCertSign,cRLSign\nsubjectKeyIdentifier=hash\n"
LEAF_EXTENSIONS = "basicConstraints=CA:FALSE\nkeyUsage=critical,digitalSignature\nauthorityKeyIdentifier=keyid\n"


def _openssl(*words: str | int | Path, cwd: str | None = None) -> process.Outcome:
    return process.run(["openssl", *map(str, words)], 60, cwd=cwd)


def _make(*words: str | int | Path, cwd: str | None = None) -> str:
    return _openssl(*words, cwd=cwd).require("Making the registry's certificates", "registry_failed")


def _is_ip(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class _Wanted:
    """A certificate that must exist."""

    certificate: Path
    key: Path
    subject: str
    extensions: str
    demands: tuple[str, ...] = ()  # flags of openssl verify that it must satisfy
    group: int = -1  # that may read the key; -1 for none


@dataclass(frozen=True)
class Certificates:
    folder: Path

    @property
    def ca(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def client_folder(self) -> Path:
        """The folder for skopeo's --cert-dir. Only root can read it, so only root can push."""
        return self.folder / "push"

    def _wanted(self, name: str, group: int) -> list[_Wanted]:
        """Return the CA, the server's certificate for this name, and the client's."""
        hosts = dict.fromkeys((name, "localhost", "127.0.0.1"))
        alt_names = ",".join(f"{'IP' if _is_ip(host) else 'DNS'}:{host}" for host in hosts)
        server = _Wanted(
            self.folder / "server.crt",
            self.folder / "server.key",
            "Torchyard registry",
            f"{LEAF_EXTENSIONS}extendedKeyUsage=serverAuth\nsubjectAltName={alt_names}\n",
            demands=("-verify_ip" if _is_ip(name) else "-verify_hostname", name),
            group=group,
        )
        client = _Wanted(
            self.client_folder / "client.cert",
            self.client_folder / "client.key",
            "Torchyard admin",
            f"{LEAF_EXTENSIONS}extendedKeyUsage=clientAuth\n",
        )
        return [_Wanted(self.ca, self.folder / "ca.key", CA_SUBJECT, CA_EXTENSIONS), server, client]

    def _lasts(self, wanted: _Wanted) -> bool:
        """Tell whether a certificate is valid now, and still in RENEW_DAYS. One made while the clock was ahead is not yet."""
        if not wanted.key.exists():
            return False
        now = int(time.time())
        return all(
            _openssl("verify", "-attime", moment, "-CAfile", self.ca, *wanted.demands, wanted.certificate).ok
            for moment in (now + 1, now + RENEW_DAYS * DAY)
        )

    def _issue(self, wanted: _Wanted) -> None:
        """Write a new certificate. Its key stays, so that an interruption cannot leave a pair that does not match."""
        if not wanted.key.exists():
            wanted.certificate.unlink(missing_ok=True)
            key = _make("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
            fileio.write(wanted.key, key, 0o600 if wanted.group < 0 else 0o640, group=wanted.group)
        is_ca = wanted.certificate == self.ca
        signer = ["-selfsign", "-days", str(CA_DAYS)] if is_ca else ["-cert", str(self.ca), "-days", str(LEAF_DAYS)]
        start = time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() - BACKDATED))
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in (("config", SIGNING_CONFIG), ("index", ""), ("extensions", wanted.extensions)):
                Path(scratch, name).write_text(text)
            _make("req", "-new", "-key", wanted.key, "-subj", f"/CN={wanted.subject}", "-out", "request", cwd=scratch)
            inputs = ["-config", "config", "-in", "request", "-extfile", "extensions", "-keyfile", str(self.folder / "ca.key")]
            fileio.write(wanted.certificate, _make("ca", "-batch", "-notext", *inputs, *signer, "-startdate", start, cwd=scratch))

    def ensure(self, name: str, group: int, check: bool) -> bool:
        """Make whatever is missing, not valid yet, near its end, or for another name. Return whether anything was."""
        if not check:
            fileio.make_folder(self.client_folder, 0o700)
        changed = False
        for wanted in self._wanted(name.strip("[]"), group):
            if self._lasts(wanted):
                continue
            if check:
                return True
            self._issue(wanted)
            changed = True
        return fileio.write(self.client_folder / "ca.crt", self.ca.read_text(), check=check) or changed
