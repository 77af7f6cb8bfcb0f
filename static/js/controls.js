// Menus, confirmations and other small controls.

const root = document.documentElement;

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  document.dispatchEvent(new Event("theme-changed"));
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // The clipboard is closed to pages served over plain HTTP, where the selection is the next best thing.
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
}

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const button = event.target.closest("button");
  if (!button) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
  if (button.dataset.copy) copy(button);
  if ("chooseAll" in button.dataset) for (const box of button.form.querySelectorAll("[type=checkbox]")) box.checked = true;
  if ("switchTheme" in button.dataset) switchTheme();
  if ("showShortcuts" in button.dataset) document.getElementById("shortcuts").showModal();
});

// An open menu would cover whatever the Tab key has moved on to.
document.addEventListener("focusin", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

// Filters live in the address, which stays short enough to share if empty ones are left out.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (!("dropEmpty" in detail.elt.dataset)) return;
  for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const notice = document.getElementById("request-failed");
  if (!(notice && detail.xhr.status)) return;
  const outage = detail.xhr.getResponseHeader("Watchbill-Outage");
  notice.querySelector("strong").textContent = outage ? `${outage}. ` : "";
  notice.hidden = detail.xhr.status < 400;
});

setInterval(() => {
  for (const time of document.querySelectorAll("[data-countdown]")) {
    const minutes = Math.floor((new Date(time.dateTime) - Date.now()) / 60_000);
    const left = minutes < 1 ? "under a minute" : minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h`;
    time.textContent = minutes < 0 ? "expired" : `${left} left`;
  }
}, 10_000);

document.addEventListener("change", ({ target }) => {
  // A date changes with each digit that is typed, so it waits for the button.
  if (target.form && "submitOnChange" in target.form.dataset && target.type !== "date") target.form.requestSubmit();
});

// A closed menu of several choices says which are ticked. Going Back can tick them with no event.
function nameChoices() {
  for (const menu of document.querySelectorAll(".several")) {
    const ticked = [...menu.querySelectorAll(":checked")].map((box) => box.parentElement.textContent);
    menu.querySelector("[data-chosen]").textContent = ticked.join(", ") || "Any";
  }
}
for (const event of ["change", "pageshow"]) addEventListener(event, nameChoices);

document.addEventListener("formdata", ({ target, formData }) => {
  if ("submitOnChange" in target.dataset) for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

for (const editor of document.querySelectorAll(".numbered")) {
  const [numbers, source] = editor.children;
  const follow = () => {
    numbers.textContent = source.value.split("\n").map((_, index) => `${index + 1}\n`).join("") + "\n\n";
    numbers.scrollTop = source.scrollTop;
  };
  for (const event of ["input", "scroll"]) source.addEventListener(event, follow);
  follow();
}
