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
  if (document.activeElement === button && top >= 0 && bottom <= innerHeight) button.click();
  else {
    button.focus();
    button.scrollIntoView({ block: "nearest" });
  }
}

const shortcuts = {
  "/": search,
  j: () => move(1),
  k: () => move(-1),
  a: approve,
  d: () => document.querySelector("[data-reason]")?.focus(),
  e: () => document.querySelector("[data-edit]")?.click(),
  "?": () => document.getElementById("shortcuts").showModal(),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
  const typing = event.target.closest("input, textarea, select, dialog[open]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !document.body.dataset.socket) return;
  if (!Object.hasOwn(shortcuts, event.key)) return;
  event.preventDefault();
  shortcuts[event.key](event);
});

if (location.hash === "#search") document.querySelector("input[type=search]")?.focus();
