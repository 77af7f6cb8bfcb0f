// Folding a session's tree, and showing the chosen row beside it.

function fold(twist, open) {
  twist.setAttribute("aria-expanded", open);
}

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

if (location.search) document.querySelector(".outline [aria-current]")?.scrollIntoView({ block: "nearest" });
