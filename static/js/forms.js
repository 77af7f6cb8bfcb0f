// Keeps what was typed in a form: across a reload, Back, a sign-in or an outage, and when the server refuses it.

const DRAFT = "draft ";
const UNSENT = "Restored what you typed here. It is not saved yet. ";

const isPosted = (form) => form?.getAttribute("method") === "post";
const pathOf = (address) => new URL(address ?? "", location.href).pathname;
const actionOf = (form) => pathOf(form.getAttribute("action"));
const postedForms = () => [...document.forms].filter(isPosted);
const isChoice = (field) => field.type === "checkbox" || field.type === "radio";
const isTyped = (field) => field.name && !["hidden", "password", "file", "submit", "button"].includes(field.type);
// Which version a form replaces belongs with the text, or a restored draft could overwrite a newer one unawares.
const keptFields = (form) => [...form.elements].filter((field) => isTyped(field) || "version" in field.dataset);

function valuesIn(form) {
  const sent = new FormData(form);
  return Object.fromEntries(keptFields(form).map(({ name }) => [name, sent.getAll(name)]));
}

// Several forms can post to one address. The one meant has the most of these fields, counting the button pressed.
function formFor({ action, fields }) {
  const isAmong = (field) => (isTyped(field) ? Object.hasOwn(fields, field.name) : fields[field.name]?.includes(field.value));
  const score = (form) => [...form.elements].filter(isAmong).length;
  const candidates = postedForms().filter((form) => actionOf(form) === action && score(form));
  return candidates.sort((one, other) => score(other) - score(one))[0];
}

function fill(form, fields) {
  for (const field of keptFields(form)) {
    const values = fields[field.name];
    const before = isChoice(field) ? field.checked : field.value;
    if (isChoice(field)) field.checked = values?.includes(field.value) ?? false;
    else if (field.multiple) for (const option of field.options) option.selected = values?.includes(option.value);
    else if (values?.length) field.value = values[0];
    if (before === (isChoice(field) ? field.checked : field.value)) continue;
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

const draftKeys = () => Object.keys(sessionStorage).filter((key) => key.startsWith(DRAFT));
const draftKey = (form) => `${DRAFT}${location.pathname} ${actionOf(form)} ${Object.keys(valuesIn(form)).sort()}`;

function saveDraft(form, state = "typed") {
  if (!(document.body.dataset.socket && keptFields(form).length)) return;
  const draft = { page: location.pathname, action: actionOf(form), fields: valuesIn(form), state };
  try {
    sessionStorage.setItem(draftKey(form), JSON.stringify(draft));
  } catch {
    // The browser's storage is full, and the form works without a draft.
  }
}

function restoreDraft(draft) {
  const form = formFor(draft);
  if (!form || JSON.stringify(valuesIn(form)) === JSON.stringify(draft.fields)) return;
  fill(form, draft.fields);
  const notice = Object.assign(document.createElement("p"), { className: "hint restored", role: "status" });
  const discard = Object.assign(document.createElement("a"), { href: location.href.split("#")[0], textContent: "Discard it" });
  discard.addEventListener("click", () => sessionStorage.removeItem(draftKey(form)));
  notice.append(UNSENT, discard);
  form.append(notice);
}

function restoreOrDropDrafts() {
  const returning = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  // As after sending another form of this page, changing a filter or turning to its next page.
  const staying = document.referrer.startsWith(location.origin) && pathOf(document.referrer) === location.pathname;
  for (const key of draftKeys()) {
    const draft = JSON.parse(sessionStorage.getItem(key));
    // A page with no navigation asks for a sign-in or reports a failure, so the form did not get through.
    if (!document.body.dataset.socket) {
      if (draft.state === "sent") sessionStorage.setItem(key, JSON.stringify({ ...draft, state: "interrupted" }));
    } else if (draft.state === "displaced") {
      sessionStorage.removeItem(key);
      restoreDraft(draft);
    } else if (draft.state === "sent" && !returning) sessionStorage.removeItem(key);
    else if (draft.page === location.pathname) {
      if (returning || staying || draft.state === "interrupted") restoreDraft(draft);
      else sessionStorage.removeItem(key);
    }
  }
}

function restoreRefused() {
  const handedBack = document.getElementById("typed");
  const typed = handedBack && JSON.parse(handedBack.textContent);
  const form = typed && formFor(typed);
  if (!(form && keptFields(form).length)) return;
  fill(form, typed.fields);
  document.getElementById("typed-prose")?.remove();
}

// A reload or Back then fetches the page, where the browser would offer to send the form again.
function replacePostInHistory() {
  if (!("posted" in document.body.dataset && document.body.dataset.socket)) return;
  history.replaceState(null, "", location.href);
  for (const form of postedForms()) saveDraft(form);
}

// Each box of prose that has been typed in and not sent, with the key of its form's draft.
const unsent = new Map();

// A live update takes a form away when someone else acts first. If the next page has the form, it gets the text back.
function showDisplaced() {
  for (const [box, key] of unsent) {
    if (box.isConnected) continue;
    unsent.delete(box);
    if (!box.value.trim()) continue;
    const draft = JSON.parse(sessionStorage.getItem(key));
    if (draft) sessionStorage.setItem(key, JSON.stringify({ ...draft, state: "displaced" }));
    const banner = Object.assign(document.createElement("div"), { className: "banner plain displaced", role: "alert" });
    banner.append(
      Object.assign(document.createElement("strong"), { textContent: "What you typed was not saved" }),
      Object.assign(document.createElement("p"), { className: "prose", dir: "auto", textContent: box.value }),
    );
    document.querySelector("main").prepend(banner);
    banner.scrollIntoView({ block: "nearest" });
  }
}

for (const name of ["htmx:afterSettle", "region-updated"]) document.addEventListener(name, showDisplaced);

document.addEventListener("input", ({ target }) => {
  if (!isPosted(target.form)) return;
  saveDraft(target.form);
  if (target.type === "textarea") unsent.set(target, draftKey(target.form));
});

document.addEventListener("submit", ({ target }) => {
  for (const field of target.elements) unsent.delete(field);
  if ("signOut" in target.dataset) for (const key of draftKeys()) sessionStorage.removeItem(key);
  else if (isPosted(target)) saveDraft(target, "sent");
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  const form = elt.closest("form");
  if (isPosted(form) && xhr.status < 400) sessionStorage.removeItem(draftKey(form));
});

// The second half of a double click can land on the next page, where another row's button is under the pointer.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("button");
    if (event.detail < 2 || button?.type !== "submit" || !isPosted(button.form)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

restoreOrDropDrafts();
restoreRefused();
replacePostInHistory();
