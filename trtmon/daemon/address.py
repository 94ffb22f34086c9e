"""The `listen` setting, which the daemon binds and its clients connect to."""

from __future__ import annotations

import re
from typing import NamedTuple

DEFAULT_LISTEN = "127.0.0.1:10940"


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    @classmethod
    def parse(cls, text: object) -> Address:
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})", str(text).strip(), re.ASCII)
        if not match or int(match[3]) > 65535:
            raise ValueError(
                f"{text!r} is not an address: write it like {DEFAULT_LISTEN}, [::1]:10940 or :10940"
            )
        return cls(match[1] or match[2], int(match[3]))

    def for_clients(self) -> Address:
        """Where to reach, from this machine, a daemon that listens here."""
        loopback = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
        return Address(loopback.get(self.host, self.host), self.port)

    def local_socket(self, directory: str) -> str:
        """Where a daemon that listens here, and demands credentials, answers trtmon's own commands."""
        return f"{directory}/api-{self.for_clients()}.sock"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
