"""Routes that return what a model made earlier. They show a call only as it was released."""

from urllib.parse import parse_qsl, urlencode

from approvals.core.gateway_calls import request_for
from approvals.models import RELEASED
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import find_amendment, find_amendments
from dashboard.gateway.background import ANSWERED, Background
from dashboard.gateway.background_requests import BackgroundRequest, load_background_request
from dashboard.gateway.budgets import release_reservations
from dashboard.gateway.caller import Caller, request_in
from dashboard.gateway.calls import call_in
from dashboard.gateway.database import query
from dashboard.gateway.errors import GatewayError, unreadable_reply
from dashboard.gateway.exchange import failing_in_the_stream
from dashboard.gateway.fetching import Fetcher
from dashboard.gateway.gating import readable_item
from dashboard.gateway.response_amendments import CONTINUED, anchors, for_upstream
from dashboard.gateway.response_relay import ResponseRelay
from dashboard.gateway.services import Services
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, sequence, text
from sessions.formats.response_objects import output_of

MAX_HIDDEN_PAGES = 100
_CANNOT_RESUME = "Only a stream that was begun here with `background` can be resumed. Retrieve the response instead."


class Reads:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted) -> None:
        self._services, self._caller, self._admitted = services, caller, admitted

    async def compact(self, body: bytes) -> None:
        """Serve a compaction.

        Its output repeats only what the application sent, and what an amendment has added to that.
        """
        request, key_id, fetcher = request_in(body), self._admitted.key.pk, self._fetcher()
        patches = await query(find_amendments, self._admitted.project, anchors(request, key_id))
        reply = await fetcher.fetch_and_charge("responses/compact", for_upstream(request, patches, key_id))
        output = await query(self._readable, sequence(reply.get("output")))
        await self._caller.answer(200, fetcher.headers, reply | {"output": output})

    async def items(self, path: str, body: bytes) -> None:
        fetcher = self._fetcher()
        found = await fetcher.fetch(self._caller.method, path, request_in(body) if body else None)
        if isinstance(found.get("data"), list):
            shown = await self._readable_page(fetcher, path, found)
        elif not (shown := next(iter(await query(self._readable, [found])), {})):
            raise GatewayError(404, "call_withheld", "This item is a call that has not been released.")
        await self._caller.answer(200, fetcher.headers, shown)

    async def _readable_page(self, fetcher: Fetcher, path: str, page: Json) -> Json:
        """Return a page without its withheld calls.

        The SDKs stop at an empty page, so one with nothing to show gives way to the next.
        """
        for _ in range(MAX_HIDDEN_PAGES):
            listed = sequence(page.get("data"))
            shown = await query(self._readable, listed)
            if shown or not (listed and page.get("has_more") and self._caller.method == "GET"):
                first, last = (shown[0].get("id"), shown[-1].get("id")) if shown else (None, None)
                return page | {"data": shown} | ({"first_id": first, "last_id": last} if shown != listed else {})
            after = text(page.get("last_id")) or text(mapping(listed[-1]).get("id"))
            page = await fetcher.fetch("GET", path, options=urlencode([*self._options_but("after"), ("after", after)]))
        raise unreadable_reply(
            f"The upstream's list has {MAX_HIDDEN_PAGES} pages in a row of calls that were not released"
        )

    async def response(self, path: str) -> None:
        id, *action = path.split("/")[1:]
        begun = await query(load_background_request, self._admitted, id)
        self._admitted = begun.admitted
        if not action and any(name == "stream" and value != "false" for name, value in parse_qsl(self._caller.query)):
            await self._resume(id, begun)
            return
        fetcher, rounds = self._fetcher(), 0
        while later := (await query(find_amendment, self._admitted.project, f"{CONTINUED} {id}")).get("in"):
            id, rounds = later, rounds + 1
        reply = await fetcher.fetch(self._caller.method, "/".join(["responses", id, *action]))
        response_id = await fetcher.record(reply)
        await query(release_reservations, self._admitted.project, response_id, reply)
        if reply.get("status") in ("queued", "in_progress"):  # Half of a call cannot be judged.
            reply |= {"output": [item for item in output_of(reply) if not call_in(item)]}
        elif reply.get("background") and reply.get("status") in ANSWERED and not action:
            reply = await Background(self._services, self._caller, begun).poll(reply, rounds)
        else:
            metadata = mapping(reply.get("metadata"))
            output = await query(self._readable, sequence(reply.get("output")), response_id, metadata)
            reply |= {"output": output}
        await self._caller.answer(200, fetcher.headers, reply)

    async def _resume(self, id: str, begun: BackgroundRequest) -> None:
        """Resume a stream that was begun in the background.

        The numbers of any other stream depended on the policy and on how long its calls were held.
        """
        if not begun.is_streamed:
            raise GatewayError(400, "cannot_resume", _CANNOT_RESUME)
        try:
            after = int(dict(parse_qsl(self._caller.query)).get("starting_after", -1))
        except ValueError:
            raise GatewayError(400, "invalid_parameter", "`starting_after` must be a whole number.") from None
        relay = ResponseRelay(self._caller, {}, resumed_after=after)
        async with failing_in_the_stream(self._caller, relay):
            options = urlencode(self._options_but("starting_after"))
            await Background(self._services, self._caller, begun).resume(relay, id, options)

    def _options_but(self, left_out: str) -> list[tuple[str, str]]:
        return [(name, value) for name, value in parse_qsl(self._caller.query) if name != left_out]

    def _fetcher(self) -> Fetcher:
        return Fetcher(self._services, self._caller, self._admitted)

    def _readable(self, items: list[object], response_id: str = "", metadata: Json | None = None) -> list[Json]:
        """Return the items without the calls that were not released, or their outputs."""
        shown = list[Json | None]()
        for item in map(mapping, items):
            if call := call_in(item):
                shown.append(readable_item(self._admitted, call, response_id, metadata or {}))
            elif call_id := identifier(item.get("call_id") or item.get("approval_request_id")):
                request = request_for(self._admitted.project, response_id, call_id)
                shown.append(None if request and request.showing and request.status not in RELEASED else item)
            else:
                shown.append(item)
        return list(filter(None, shown))
