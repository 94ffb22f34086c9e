"""Which files to look at next: new ones at once, and those that were turned away ever more rarely."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from dataclasses import dataclass
from math import inf

from trtmon.channel.index import Rejected
from trtmon.channel.layout import DRAFT_SUFFIX, SUFFIX
from trtmon.channel.reader import SegmentReader
from trtmon.daemon.logs import Log
from trtmon.daemon.status import RejectedStatus
from trtmon.daemon.store import SET_ASIDE, Store

REASONS = (*Rejected.REASONS, "too_many_workers", "saved_totals")
DRAFT_SECONDS = 60.0
_LONGEST_WAIT = 30.0
_DRAFT = re.compile("[0-9a-f]{32}" + re.escape(DRAFT_SUFFIX))


def path_as_text(name: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


@dataclass(slots=True)
class _Retry:
    inode: int | None
    wait: float
    due: float


class Intake:
    def __init__(self, store: Store, interval: float, log: Log) -> None:
        self.listing: dict[str, int] = {}
        self.rejected: dict[str, RejectedStatus] = {}
        self._store = store
        self._interval = interval
        self._log = log
        self._retries: dict[str, _Retry] = {}
        self._drafts: dict[str, float] = {}
        self._next_look = -inf

    def due(self, watched: Container[str], now: float) -> list[str]:
        """The segments to try, each to be watched, put off or rejected. Raises `DirectoryError`."""
        listing = self._store.listing()
        if listing is not self.listing:
            self._take(listing, now)
        elif now < self._next_look:
            return []
        for name in [name for name, due in self._drafts.items() if due <= now]:
            self._delete_draft(name)
        retries = self._retries
        names = [
            name
            for name in listing
            if name.endswith(SUFFIX)
            and name not in watched
            and (name not in retries or retries[name].due <= now)
        ]
        later = (*self._drafts.values(), *(retry.due for retry in retries.values()))
        self._next_look = now if names else min(later, default=inf)
        return sorted(names, key=retries.__contains__)  # old rejects must not hold up new workers

    def accept(self, name: str) -> None:
        self._retries.pop(name, None)
        self.rejected.pop(name, None)

    def put_off(self, name: str, now: float) -> None:
        wait = min(2 * self._retries[name].wait, _LONGEST_WAIT) if name in self._retries else self._interval
        self._retries[name] = _Retry(self.listing.get(name), wait, now + wait)
        self._next_look = min(self._next_look, now + wait)

    def reject(self, name: str, rejection: Rejected, now: float) -> None:
        self.put_off(name, now)
        status = RejectedStatus(file=path_as_text(name), reason=rejection.reason, detail=str(rejection))
        if name not in self.rejected:
            self._log.warning("segment_rejected", **status)
        self.rejected[name] = status

    def _take(self, listing: dict[str, int], now: float) -> None:
        self.listing = listing
        self._retries = {name: x for name, x in self._retries.items() if listing.get(name, -1) == x.inode}
        self.rejected = {name: status for name, status in self.rejected.items() if name in self._retries}
        others = [name for name in listing if not name.endswith(SUFFIX)]
        self._drafts = {n: self._drafts.get(n, now + DRAFT_SECONDS) for n in others if _DRAFT.fullmatch(n)}
        for name in others:
            if name.startswith(SET_ASIDE):
                detail = "it could not be read, so the totals started again; delete it once you have seen why"
                self.rejected[name] = RejectedStatus(
                    file=path_as_text(name), reason="saved_totals", detail=detail
                )

    def _delete_draft(self, name: str) -> None:
        """A worker that was killed while it made its segment leaves a draft."""
        del self._drafts[name]
        try:
            with SegmentReader(os.path.join(self._store.path, name)) as reader:
                if reader.is_abandoned_draft():
                    self._store.delete(name, reader.inode)
        except (OSError, Rejected):
            return
