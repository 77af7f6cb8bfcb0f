const PAUSE_AFTER_WORDS_MS = 1000;

let armed = false;
let lastLetter = null;

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const focused = rows.indexOf(document.activeElement);
  const from = focused >= 0 ? focused : rows.findIndex((row) => row.hasAttribute("aria-current"));
  const row = rows[Math.max(0, Math.min(rows.length - 1, from + step))];
  row?.focus();
  if (row?.matches("[data-detail], #requests *") && row !== rows[from]) row.click();
}

function search() {
  const box = document.querySelector("input[type=search]");
  if (box) box.focus();
  else location.href = `${document.querySelector("a.brand").href}sessions/#search`;
}

// The first press only brings the button into view, so that nobody approves what is off screen.
function approve(event) {
  const button = document.querySelector("[data-approve]");
  if (!button?.checkVisibility() || event.repeat) return;
  const { top, bottom } = button.getBoundingClientRect();
  armed = !(armed && document.activeElement === button && top >= 0 && bottom <= innerHeight);
  if (armed) {
    button.focus();
    button.scrollIntoView({ block: "nearest" });
  } else button.click();
}

// A space would otherwise press the button that `a` has focused.
function disarm(event) {
  if (armed && event.key.length === 1) document.querySelector("[data-approve]")?.blur();
  armed = false;
}

// Words miss their box when it was never focused, or went in a refresh. Their letters must not act as shortcuts.
function isPartOfWords(event, box) {
  const astray = lastLetter && !lastLetter.box?.isConnected && Date.now() - lastLetter.at < PAUSE_AFTER_WORDS_MS;
  const words = box || astray || !Object.hasOwn(shortcuts, event.key);
  if (words && /^[^ ]$/u.test(event.key)) lastLetter = { box, at: Date.now() };
  return words;
}

function closeMenus() {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
    menu.open = false;
  }
}

const shortcuts = {
  "/": search,
  j: () => move(1),
  k: () => move(-1),
  a: approve,
  d: () => document.querySelector("[data-reason]")?.focus(),
  e: () => document.querySelector("[data-edit]")?.click(),
  v: () => document.querySelector("#view-menu summary")?.click(),
  "?": () => document.getElementById("shortcuts").showModal(),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
  const typing = event.target.closest("input, textarea, select, dialog[open]");
  if (event.key !== "a") disarm(event);
  if (event.ctrlKey || event.metaKey || event.altKey || !document.body.dataset.socket) return;
  if (isPartOfWords(event, typing)) return;
  event.preventDefault();
  shortcuts[event.key](event);
});

if (location.hash === "#search") document.querySelector("input[type=search]")?.focus();
