"""Certificates for the client ports, and handshakes on any port."""

import http.client
import socket
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

ADMIN_PORT = 7386
PEER_PORT = 7387


@dataclass(frozen=True)
class Issuer:
    certificate: Path

    @classmethod
    def create(cls, directory: Path) -> "Issuer":
        return cls(_new_certificate(directory, "-addext", "keyUsage=keyCertSign"))

    def issue(self, *names: str) -> dict[str, str]:
        """The data of a Secret, as cert-manager lays it out."""
        leaf = _new_certificate(
            self.certificate.parent,
            *("-CA", self.certificate, "-CAkey", self.certificate.with_suffix(".key")),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)),
        )
        files = {"tls.crt": leaf, "tls.key": leaf.with_suffix(".key"), "ca.crt": self.certificate}
        return {key: file.read_text() for key, file in files.items()}


def served(ip: str, port: int) -> str:
    return ssl.get_server_certificate((ip, port), timeout=10)


def admin_status(ip: str, bundle: Path) -> int:
    admin = http.client.HTTPSConnection(ip, ADMIN_PORT, timeout=10, context=_context(bundle))
    admin.request("GET", "/v1/topology")
    return admin.getresponse().status


def is_refused(ip: str, port: int, bundle: Path | None) -> bool:
    """Under TLS 1.3 a client learns of that when it first reads."""
    with _context(bundle).wrap_socket(socket.create_connection((ip, port), timeout=10)) as link:
        try:
            link.recv(1)
        except ssl.SSLError as error:
            return "ALERT" in error.reason
    return False


def _context(bundle: Path | None) -> ssl.SSLContext:
    """It takes any server, so that a refusal is the server's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if bundle:
        context.load_cert_chain(bundle)
    return context


def _new_certificate(directory: Path, *options: str | Path) -> Path:
    path = directory / f"{uuid4().hex}.crt"
    command = ["openssl", "req", "-x509", "-noenc", "-subj", f"/CN={path.stem}", "-out", str(path)]
    key = ["-newkey", "rsa:2048", "-keyout", str(path.with_suffix(".key"))]
    subprocess.run([*command, *key, *options], check=True, capture_output=True)
    return path
