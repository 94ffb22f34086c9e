"""trtmon's record of one of the application's objects. It is kept beside the object, and never on it."""

from __future__ import annotations

from weakref import ref

from trtmon.worker import process
from trtmon.worker.guard import harmless

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from trtmon.worker.wrappers import Site

# By id(), since users' classes may define equality. An entry goes before its id can be used again.
everything: dict[int, Tracked] = {}


class Tracked:
    def __init__(self, subject: object, name: str) -> None:
        self.name = name
        self.key = id(subject)
        self.subject = ref(subject, self._on_collected)
        self.sites: list[tuple[dict[int, Any], Site]] = []

    def register(self) -> Tracked:
        """The record that stands for the object: this one, unless another thread was first."""
        return everything.setdefault(self.key, self)

    def remember(self, table: dict[int, Any], site: Site) -> Site:
        """Put `site` where a wrapper finds it at the next call."""
        self.sites.append((table, site))
        table[self.key] = site
        return site

    def forget_sites(self) -> None:
        sites, self.sites = self.sites, []
        for table, site in sites:
            site.retire()
            table.pop(self.key, None)

    def rename(self, name: str) -> None:
        self.name = name
        self.forget_sites()

    def announce(self) -> None:
        """The object is in use."""
        process.current().become_worker()

    def collected(self) -> None:
        self.forget_sites()
        everything.pop(self.key, None)

    @harmless
    def _on_collected(self, _: object) -> None:
        if everything.get(self.key) is self:
            self.collected()


def forget_all_sites() -> None:
    for tracked in list(everything.values()):
        tracked.forget_sites()


process.on_renewal.append(forget_all_sites)
