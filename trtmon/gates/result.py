"""The one shape that every gate's result has."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from trtmon.channel.snapshot import OwnerSnapshot

State = Literal["passing", "failing", "unknown"]


def qualified(owner: str, method: str) -> str:
    """`Pool.allocate`, or whichever of the two there is: a span has no owner."""
    return ".".join(filter(None, (owner, method)))


@dataclass(frozen=True, slots=True)
class Blocker:
    """One thing that is wrong, and what to do about it."""

    subject: str  # the method or memory source at fault; few distinct values, since it becomes a label
    problem: str
    remedy: str
    owner: str = ""
    where: str = ""  # file:line

    def __str__(self) -> str:
        subject = qualified(self.owner, self.subject)
        return f"{subject}: {self.problem}" + (f" ({self.where})" if self.where else "")

    @property
    def work_item(self) -> str:
        return f"{self}. {self.remedy}"


@dataclass(frozen=True)
class GateResult:
    """A verdict. A gate with too little evidence is `unknown`, never `passing`."""

    gate: str
    state: State
    blockers: tuple[Blocker, ...] = ()  # worst first; not empty when failing
    next_work_item: str = ""
    owners: tuple[OwnerSnapshot, ...] = field(default=(), repr=False, compare=False)  # those it describes

    @property
    def ready(self) -> bool:
        return self.state == "passing"

    @property
    def status(self) -> str:
        """The state, but for a precheck, which says whether runtime proof can be attempted."""
        if self.gate.endswith("_precheck"):
            return "can-attempt-runtime-proof" if self.ready else "precheck-blocked"
        return self.state

    @property
    def blocked_prerequisites(self) -> tuple[str, ...]:
        return tuple(map(str, self.blockers))

    @property
    def blocked_prerequisite_count(self) -> int:
        return len(self.blockers)
