// The socket says only which topics changed. Each region that shows one of them then fetches itself again.

const LONGEST_RETRY_MS = 10_000;
const stale = new Set();
let busy = 0;

function refreshStale() {
  if (busy || document.hidden) return;
  const regions = [...stale].map((id) => document.getElementById(id)).filter(Boolean);
  stale.clear();
  for (const region of regions) htmx.trigger(region, "refresh");
}

function changed(isAffected) {
  for (const region of document.querySelectorAll("[data-live]")) {
    if (region.dataset.live.split(" ").some(isAffected)) stale.add(region.id);
  }
  refreshStale();
}

function connect(wait, returning) {
  const address = new URL(document.body.dataset.socket, location.href.replace(/^http/, "ws"));
  const socket = new WebSocket(address);
  socket.onopen = () => {
    wait = 250;
    document.getElementById("offline").hidden = true;
    document.body.dataset.connected = "";
    // A request made between the page being written and this socket opening would otherwise go unseen.
    changed((topic) => returning || topic === "approvals");
  };
  socket.onmessage = ({ data }) => {
    const topics = new Set(JSON.parse(data));
    changed((topic) => topics.has(topic));
  };
  socket.onclose = () => {
    delete document.body.dataset.connected;
    setTimeout(() => {
      document.getElementById("offline").hidden = false;
      connect(Math.min(wait * 2, LONGEST_RETRY_MS), true);
    }, wait);
  };
}

// A refresh waits for requests in flight, so a busy project cannot pile them up or undo what the reader just did.
document.addEventListener("htmx:beforeSend", ({ detail }) => {
  busy += 1;
  detail.xhr.addEventListener("loadend", () => setTimeout(() => {
    busy -= 1;
    refreshStale();
  }, 100));
});
document.addEventListener("visibilitychange", refreshStale);

if (document.body.dataset.socket) connect(250, false);
