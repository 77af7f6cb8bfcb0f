// The session list changes its filters without loading a page, so what is saved is read from the address.

const menu = document.getElementById("view-menu");

function followAddress() {
  const filters = new URLSearchParams(location.search);
  const { moving } = menu.querySelector("form").elements;
  for (const field of menu.querySelectorAll("[name=query]")) field.value = filters;
  moving.parentElement.hidden = ![...filters.keys()].some((name) => /^(\w+_)?(from|to)$/.test(name));
  moving.checked = filters.get("to") === moving.dataset.today;
}

function markCurrent() {
  const sorted = (query) => [...new URLSearchParams(query)].sort().join();
  for (const link of document.querySelectorAll(".saved-views a")) {
    link.ariaCurrent = sorted(link.search) === sorted(location.search) ? "true" : null;
  }
}

if (menu) {
  followAddress();
  document.addEventListener("htmx:replacedInHistory", () => {
    followAddress();
    markCurrent();
  });
  menu.addEventListener("toggle", () => {
    // Where there are views, the reader may have come to remove one, and a phone's keyboard would cover them.
    const mayCover = menu.querySelector(".kept") && matchMedia("(pointer: coarse)").matches;
    if (menu.open && !mayCover) document.getElementById("view-name").focus();
  });
}
