// The socket says only which topics changed. Each region that shows one of them then fetches itself again.

import { morph } from "./morph.js";

const MAX_RETRY_MS = 10_000;
// The server says something every 20 seconds. A connection that dies in the network does not close by itself.
const MAX_SILENCE_MS = 50_000;
// Some things change with the clock and are never announced, such as a session going silent.
const RECHECK_MS = 30_000;
const MORPHED = "[data-morph]";

const stale = new Set();
const coolingDown = new Set();
let busy = 0;
let readerRequests = 0;

function refreshStale() {
  if (busy || document.hidden) return;
  const due = [...stale].filter((id) => !coolingDown.has(id));
  for (const id of due) {
    stale.delete(id);
    const region = document.getElementById(id);
    if (region) htmx.trigger(region, "refresh");
  }
}

export function refresh(regions) {
  for (const region of regions) stale.add(region.id);
  refreshStale();
}

function regionsShowing(topics) {
  const regions = [...document.querySelectorAll("[data-live]")];
  return regions.filter((region) => region.dataset.live.split(" ").some((topic) => topics.includes(topic)));
}

function connect(wait, returning) {
  const address = new URL(document.body.dataset.socket, location.href.replace(/^http/, "ws"));
  const socket = new WebSocket(address);
  let silence = setTimeout(lost, MAX_SILENCE_MS);

  function lost() {
    clearTimeout(silence);
    removeEventListener("offline", lost);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    delete document.body.dataset.connected;
    setTimeout(() => {
      document.getElementById("offline").hidden = false;
      connect(Math.min(wait * 2, MAX_RETRY_MS), true);
    }, wait);
  }

  socket.onopen = () => {
    wait = 250;
    document.getElementById("offline").hidden = true;
    document.body.dataset.connected = "";
    // What happened between the page being written and this socket opening would otherwise go unseen.
    refresh([...regionsShowing(["approvals"]), ...document.querySelectorAll(returning ? "[data-live]" : MORPHED)]);
  };
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(lost, MAX_SILENCE_MS);
    refresh(regionsShowing(JSON.parse(data)));
  };
  socket.onclose = lost;
  addEventListener("offline", lost);
}

// A refresh waits for requests in flight, then rests in proportion to what it cost, so a busy project cannot pile
// them up. An eager region rests least.
document.addEventListener("htmx:beforeSend", ({ detail: { elt, xhr, requestConfig } }) => {
  const began = performance.now();
  const isRefresh = requestConfig.triggeringEvent?.type === "refresh";
  if (!isRefresh) readerRequests += 1;
  requestConfig.readerRequests = readerRequests;
  busy += 1;
  if (isRefresh) coolingDown.add(elt.id);
  xhr.addEventListener("loadend", () => {
    busy -= 1;
    setTimeout(refreshStale);
    if (!isRefresh) return;
    const cost = performance.now() - began;
    setTimeout(() => {
      coolingDown.delete(elt.id);
      refreshStale();
    }, Math.min("eager" in elt.dataset ? cost / 4 : 100 + cost * 2, 3000));
  });
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { elt: region, readerRequests: before } = detail.requestConfig;
  if (!(region.matches(MORPHED) && detail.shouldSwap)) return;
  detail.shouldSwap = false;
  // A reply that set out before the reader's last click would undo it.
  if (before !== readerRequests) {
    stale.add(region.id);
    return;
  }
  const fresh = new DOMParser().parseFromString(detail.serverResponse, "text/html").getElementById(region.id);
  if (!fresh) return;
  morph(region, fresh);
  htmx.process(region);
  document.dispatchEvent(new Event("region-updated"));
});

document.addEventListener("visibilitychange", refreshStale);

if (document.body.dataset.socket) {
  connect(250, false);
  setInterval(() => refresh(document.querySelectorAll(MORPHED)), RECHECK_MS);
}
