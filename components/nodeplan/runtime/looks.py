"""Fresh looks at the clusters, each shared by the steps that reach the gate together."""

from __future__ import annotations

import asyncio
from collections import defaultdict

from nodeplan.model.manifest import Key, Manifest
from nodeplan.stack.clearance import Clearance
from nodeplan.stack.review import Review, SitePlan


class Looks:
    def __init__(self) -> None:
        self._written: dict[str, dict[Key, Manifest]] = defaultdict(dict)
        self._next: dict[int, asyncio.Task[Clearance]] = {}
        self._reading = asyncio.Lock()

    def wrote(self, site: SitePlan, manifest: Manifest) -> None:
        self._written[site.situation.snapshot.uid][manifest.key] = manifest

    async def fresh(self, review: Review, site: SitePlan) -> Clearance:
        """One that is read after this call."""

        async def look() -> Clearance:
            await asyncio.sleep(0.01)
            async with self._reading:
                del self._next[id(site)]
                written = dict(self._written[site.situation.snapshot.uid])
                return await asyncio.to_thread(Clearance, review, site, written)

        if id(site) not in self._next:
            self._next[id(site)] = asyncio.ensure_future(look())
        return await self._next[id(site)]
