"""What makes a probe's question a valid one, for `/probe` and `trtmon probe`. Standard library only."""

from __future__ import annotations

from collections.abc import Collection

from trtmon.gates.operational import GATES


def fault_in(gates: Collection[str], min_failing: str) -> str | None:
    if not gates or not set(gates) <= set(GATES):
        return f"name one or more of these gates: {', '.join(GATES)}"
    if min_failing != "all" and not (min_failing.isdecimal() and len(min_failing) < 9 and int(min_failing)):
        return "min_failing must be a number above 0, or 'all'"
    return None
