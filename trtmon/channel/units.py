"""Durations and sizes as people type them."""

from __future__ import annotations

_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?(?:e[-+]?\d{1,3})?|\.\d{1,20})"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_LARGEST = 2.0**63


def parse_duration(value: str | float) -> float:
    """Seconds, from `500ms`, `30s`, `1h30m` or a bare number of seconds."""
    import re  # slow to import, and most workers never get here

    text = str(value).strip()
    part = rf"{_NUMBER}\s*({'|'.join(_SECONDS)})\s*"
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if len(text) < 64 and re.fullmatch(f"(?:{part})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
        if seconds < _LARGEST:
            return seconds
    raise ValueError(f"{value!r:.70} is not a duration: write it like 500ms, 30s, 1h30m, or as bare seconds")


def parse_size(value: str | float) -> int:
    """Bytes, from `2Gi` or `2GiB` (powers of 1024), `2G` or `2GB` (powers of 1000), or a bare number."""
    import re

    text = str(value).strip()
    # A lone "m" is left out: Kubernetes reads it as a thousandth, and Docker as a mebibyte.
    match = re.fullmatch(rf"{_NUMBER}\s*(?!m$)(?i:(?:([kmgt])(i?))?b?)", text)
    if match:
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
        if size < _LARGEST:
            return int(round(size, 0))
    raise ValueError(f"{value!r:.70} is not a size: write it like 2Gi, 2GiB, 2GB, or as bare bytes")
