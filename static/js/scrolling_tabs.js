// On a narrow screen, rows of links scroll sideways. Each starts with its current link in view.

const strips = () => document.querySelectorAll(".sidebar nav, .tabs, .saved-views");

function markEdges() {
  for (const strip of strips()) {
    const beyond = strip.scrollWidth - strip.clientWidth - strip.scrollLeft;
    const edges = [strip.scrollLeft > 1 && "before", beyond > 1 && "after"].filter(Boolean);
    if (edges.length) strip.dataset.more = edges.join(" ");
    else delete strip.dataset.more;
  }
}

for (const strip of strips()) {
  const current = strip.querySelector("[aria-current]")?.getBoundingClientRect();
  if (current) strip.scrollLeft = current.left + current.width / 2 - innerWidth / 2;
}
markEdges();
addEventListener("resize", markEdges);
document.addEventListener("region-updated", markEdges);
document.addEventListener("scroll", ({ target }) => target.matches?.("nav") && markEdges(), true);
