"""What has been seen of one round with the model and is not committed yet."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from dashboard.gateway.admission import Admitted
from dashboard.gateway.background_requests import save_background_request
from dashboard.gateway.database import query
from dashboard.gateway.recording import Observed, Recorder, observed
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping
from sessions.domain.records import response_key
from sessions.formats.responses import REQUEST

FIRST_COMMIT_SECONDS = 1
"""A stream that lasts longer has its start committed, so that it is on record even if this process dies."""


class RoundLog:
    def __init__(self, recorder: Recorder, admitted: Admitted, request: Json | None) -> None:
        self.response_id = ""
        self.is_in_background = False
        """Its response goes on whatever becomes of this request."""
        self._recorder, self._admitted, self._asked = recorder, admitted, mapping(request)
        self._request = observed(request) if request else None
        self._seen: list[Observed] = []
        self._pieces = defaultdict[object, list[Observed]](list)
        self._timer: asyncio.TimerHandle | None = None
        self._commits: list[asyncio.Future[None]] = []

    def name(self, response_id: str) -> None:
        """Set the response's id. The first id stands, since some servers change it as they stream."""
        if response_id and not self.response_id:
            self.response_id = response_key(response_id)
            self._timer = asyncio.get_running_loop().call_later(FIRST_COMMIT_SECONDS, self._start_commit)

    def add(self, body: Json) -> None:
        self._seen.append(observed(body))

    def add_piece(self, item: object, event: Json) -> None:
        """Keep a delta. Pieces are recorded only for an item that never ends."""
        self._pieces[item].append(observed(event))

    def drop_pieces(self, item: object) -> None:
        self._pieces.pop(item, None)

    def labelled(self, reply: Json) -> Json:
        """Return the reply with what the application's headers say, apart from what the provider said."""
        metadata = self._admitted.metadata and mapping(self._asked.get("metadata")) | self._admitted.metadata
        labels = self._admitted.place | ({"metadata": metadata} if metadata else {})
        return reply | ({"watchbill": labels} if labels or "watchbill" in reply else {})

    async def note_if_in_background(self, response: Json) -> None:
        """Save a background request before the application learns the response's id, and can come back for it."""
        if (
            self.response_id
            and not self.is_in_background
            and self._asked.get("background")
            and response.get("background")
        ):
            await self.commit()
            is_streamed = self._asked.get("stream") is True
            await query(save_background_request, self._admitted, self.response_id, is_streamed=is_streamed)
            self.is_in_background = True

    async def commit(self, *, with_pieces: bool = False) -> None:
        self._start_commit(self._pieces.values() if with_pieces else ())
        commits, self._commits = self._commits, []
        await asyncio.gather(*commits)

    def _start_commit(self, pieces: Iterable[list[Observed]] = ()) -> None:
        if self._timer:
            self._timer.cancel()
        seen, self._seen = [*self._seen, *(each for item in pieces for each in item)], []
        if self._request:
            # The client gives its record of a request this id too, so that it is stored once.
            head = {"type": REQUEST, "event_id": f"wb_request_{self.response_id}", "response_id": self.response_id}
            seen.insert(0, (self._request[0], head | {"request": self._request[1]}))
            self._request = None
        if seen:
            self._commits.append(asyncio.ensure_future(self._recorder.commit(self._admitted, self.response_id, seen)))
