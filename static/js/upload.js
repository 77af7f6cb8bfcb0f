// The drop zone is a file input stretched over its label, so the browser handles the drop itself.

for (const [type, over] of [["dragenter", true], ["dragleave", false], ["drop", false]]) {
  document.addEventListener(type, (event) => event.target.closest?.(".drop")?.classList.toggle("over", over));
}

document.addEventListener("htmx:beforeRequest", (event) => {
  const form = event.detail.elt;
  if (form.id !== "upload") return;
  const input = form.elements.captures;
  const size = [...input.files].reduce((sum, file) => sum + file.size, 0);
  const tooLarge = size > form.dataset.limit || input.files.length > form.dataset.mostFiles;
  input.setCustomValidity(tooLarge ? "That is too much at once. Import it with the command watchbill ingest." : "");
  if (input.reportValidity()) return;
  event.preventDefault();
  input.addEventListener("input", () => input.setCustomValidity(""), { once: true });
});

document.addEventListener("htmx:xhr:progress", ({ target, detail }) => {
  const bar = target.id === "upload" && target.querySelector("progress");
  if (bar && detail.total) Object.assign(bar, { hidden: false, max: detail.total, value: detail.loaded });
});

for (const type of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
  document.addEventListener(type, ({ detail: { elt: form } }) => {
    if (form.id !== "upload") return;
    form.querySelector("#not-sent").hidden = false;
    form.querySelector("progress").hidden = true;
    form.elements.captures.value = ""; // Otherwise choosing the same files again would not be a change.
  });
}
