// Folding a session's tree, and showing the chosen row beside it.

import { refresh } from "./live.js";

const WINDOW = 200;
const GROWS_TO = 1000;

function fold(twist, open) {
  twist.setAttribute("aria-expanded", open);
  // Rows are not kept up to date while they are folded away.
  if (open) setTimeout(refresh, 0, [document.getElementById("session")]);
}

const isOpen = (fold) => fold.querySelector(".twist").getAttribute("aria-expanded") === "true";

// Which of an agent's rows are on the page. Rows that arrive at the end join them, up to a point.
function span(fold) {
  const rows = [...fold.querySelector(".children").children].filter((row) => row.dataset.key);
  const [start, stop] = ["earlier", "later"].map((edge) => Number(rows.find((row) => row.dataset[edge])?.dataset[edge] ?? 0));
  const count = rows.length - Boolean(start);
  return [start, stop || start + Math.max(GROWS_TO, Math.ceil(count / WINDOW) * WINDOW)];
}

function openFolds(task) {
  if (!isOpen(task)) return {};
  const subagents = [...task.querySelectorAll("[data-subagent]")].filter(isOpen);
  return Object.fromEntries([task, ...subagents].map((fold) => [fold.dataset.subagent ?? "", span(fold)]));
}

// A live update must draw what the reader has open and selected, which the address alone does not say.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.id !== "session" || !document.getElementById("outline")) return;
  const tasks = [...document.querySelectorAll("[data-task]")].map((task) => [task.dataset.task, openFolds(task)]);
  detail.headers["X-Folds"] = encodeURIComponent(JSON.stringify(Object.fromEntries(tasks)));
  const selected = document.querySelector("#outline [aria-current]");
  const page = new URLSearchParams(location.search).get("page");
  if (selected) detail.path = selected.href + (page ? `&page=${encodeURIComponent(page)}` : "");
});

async function show(link, byPointer) {
  const detail = document.getElementById("detail");
  document.querySelector(".outline [aria-current]")?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "true");
  if (!link.dataset.detail) history.replaceState(null, "", link.href);
  const twist = link.parentElement.querySelector(".twist[aria-expanded=false]");
  if (byPointer) twist?.click();
  await htmx.ajax("GET", link.href, { source: detail, target: detail });
  detail.scrollTop = 0;
  // On a narrow screen the detail is below the tree.
  if (byPointer && !twist && getComputedStyle(detail).position === "static") detail.scrollIntoView({ behavior: "smooth" });
}

document.addEventListener("click", (event) => {
  const twist = event.target.closest(".twist");
  if (twist) fold(twist, twist.getAttribute("aria-expanded") === "false");
  const link = event.target.closest("a[data-detail]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    show(link, event.isTrusted);
  }
});

if (location.search) {
  const detail = document.getElementById("detail");
  const isBelow = detail && getComputedStyle(detail).position === "static" && new URLSearchParams(location.search).has("step");
  (isBelow ? detail : document.querySelector(".outline [aria-current]"))?.scrollIntoView({ block: "nearest" });
}
