"""`--web-config-file`: TLS and authentication, with the keys of Prometheus's exporter-toolkit."""

from __future__ import annotations

import os
import ssl
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from trtmon.daemon.logs import Log
from trtmon.daemon.settings import BadSetting

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
# The last character of a salt has only four values; bcrypt raises on any other.
_BCRYPT = r"^\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}$"
_PROBLEMS = {
    "extra_forbidden": "trtmon does not implement this key",
    "string_pattern_mismatch": "not a bcrypt hash; make one with `htpasswd -nBC 10 USER`",
    "model_type": "must be a mapping of keys to values",
}


class _Section(BaseModel):
    # A key that was ignored could leave open what the user meant to close.
    model_config = ConfigDict(extra="forbid", frozen=True)


class _Tls(_Section):
    cert_file: Path
    key_file: Path
    client_ca_file: Path | None = None
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = (
        "NoClientCert"
    )
    min_version: Literal["TLS12", "TLS13"] = "TLS12"

    @model_validator(mode="after")
    def _checks_what_it_trusts(self) -> _Tls:
        if (self.client_ca_file is None) != (self.client_auth_type == "NoClientCert"):
            raise ValueError("set client_ca_file and `client_auth_type: RequireAndVerifyClientCert` together")
        return self


class _File(_Section):
    tls_server_config: _Tls | None = None
    basic_auth_users: dict[str, Annotated[str, StringConstraints(pattern=_BCRYPT)]] = {}


class WebConfig:
    """Paths in the file are relative to it. Raises `BadSetting`."""

    def __init__(self, file: str) -> None:
        path = Path(file)
        document = _read(path)
        tls = document.tls_server_config
        self.users = document.basic_auth_users
        self.needs_certificate = tls is not None and tls.client_auth_type == "RequireAndVerifyClientCert"
        self.tls = _Certificates(path, tls) if tls else None


def _read(path: Path) -> _File:
    try:
        return _File.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        problem = error.strerror
    except yaml.YAMLError as error:  # its own text quotes the file, which holds secrets
        mark = getattr(error, "problem_mark", None)
        problem = "not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
    except ValidationError as error:
        problem = "; ".join(
            ".".join(map(str, each["loc"] or ["its content"]))
            + ": "
            + _PROBLEMS.get(each["type"], each["msg"].removeprefix("Value error, "))
            for each in error.errors()
        )
    raise BadSetting(f"{path}: {problem}")


class _Certificates:
    """Certificates are renewed under a running daemon, so each connection looks for newer files."""

    def __init__(self, path: Path, tls: _Tls) -> None:
        self._path, self._tls = path, tls
        self._files = [
            path.parent / name for name in (tls.cert_file, tls.key_file, tls.client_ca_file) if name
        ]
        self._seen = self._versions()
        self._context = self._load()

    def _versions(self) -> list[tuple[int, int]] | None:
        try:
            return [(stat.st_ino, stat.st_ctime_ns) for stat in map(os.stat, self._files)]
        except OSError:
            return None

    def context(self, log: Log) -> ssl.SSLContext:
        if (versions := self._versions()) != self._seen:
            self._seen = versions
            try:
                self._context = self._load()
            except BadSetting as error:
                log.warning("certificate_not_renewed", error=str(error), outcome="the last one stays in use")
        return self._context

    def _load(self) -> ssl.SSLContext:
        certificate, key, *authorities = self._files
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[self._tls.min_version]
        try:
            for file in self._files:
                file.open("rb").close()  # OpenSSL would not say which one it cannot read
            context.load_cert_chain(certificate, key, password="")  # else it prompts for an encrypted key's
            for authority in authorities:
                context.load_verify_locations(authority)
                # The kubelet has no certificate. It is demanded per request instead, for all but health.
                context.verify_mode = ssl.CERT_OPTIONAL
        except ssl.SSLError as error:
            fix = "its files must be PEM, and key_file the unencrypted key of cert_file"
            raise BadSetting(f"{self._path}: {fix} ({error.reason or 'unreadable'})") from None
        except OSError as error:
            raise BadSetting(f"{self._path}: cannot read {error.filename}: {error.strerror}") from None
        return context
