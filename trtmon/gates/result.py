"""The one shape that every gate's result has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

State = Literal["passing", "failing", "unknown"]


@dataclass(frozen=True, slots=True)
class Blocker:
    """One thing that is wrong, and what to do about it."""

    subject: str  # the method or memory source at fault; few distinct values, since it becomes a label
    problem: str
    remedy: str
    owner: str = ""
    where: str = ""  # file:line

    def __str__(self) -> str:
        subject = ".".join(filter(None, (self.owner, self.subject)))
        return f"{subject}: {self.problem}" + (f" ({self.where})" if self.where else "")


@dataclass(frozen=True)
class GateResult:
    """A verdict. A gate with too little evidence is `unknown`, never `passing`."""

    gate: str
    state: State
    blockers: tuple[Blocker, ...] = ()  # worst first; not empty when failing
    next_work_item: str = ""
