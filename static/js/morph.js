// Makes an element match a fresh copy by changing only what differs, so scrolling, focus and selected text stay put.
//
//   id, data-key   which sibling is which
//   data-keep      attributes that belong to the reader
//   data-leave     on the fresh copy: the server did not draw the contents, so they stay as they are
//
// Siblings with neither are paired by tag and first class. Idiomorph pairs them by tag alone, so a banner that comes or
// goes would move the reader's focus, selection and typing to its neighbour.

const keyOf = (element) => element.id || element.dataset.key;
const kindOf = (element) => `${element.nodeName} ${keyOf(element) ? `#${keyOf(element)}` : element.classList[0]}`;

function byKind(parent) {
  const kinds = new Map();
  for (const child of parent.children) {
    const kind = kindOf(child);
    if (!kinds.has(kind)) kinds.set(kind, []);
    kinds.get(kind).push(child);
  }
  return kinds;
}

// From each fresh child to the old one that it continues.
function pairs(old, fresh) {
  const paired = new Map();
  const oldKinds = byKind(old);
  for (const [kind, wanted] of byKind(fresh)) {
    const spare = oldKinds.get(kind) ?? [];
    // When one of several alike has come or gone, position would pair the rest wrongly.
    for (const child of spare.length === wanted.length ? [] : wanted) {
      const index = spare.findIndex((each) => each.isEqualNode(child));
      if (index >= 0) paired.set(child, spare.splice(index, 1)[0]);
    }
    for (const child of wanted) if (!paired.has(child) && spare.length) paired.set(child, spare.shift());
  }
  return paired;
}

// Replacing the whole text would collapse a selection in it.
function morphText(old, text) {
  if (old.data === text) return;
  let same = 0;
  for (const before = old.data; same < before.length && before[same] === text[same]; ) same += 1;
  old.replaceData(same, old.length - same, text.slice(same));
}

function morphAttributes(old, fresh) {
  const kept = old.nodeName === "DETAILS" ? ["open"] : (old.dataset.keep?.split(" ") ?? []);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (kept.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const paired = pairs(old, fresh);
  const staying = new Set(paired.values());
  for (const child of [...old.children]) if (!staying.has(child)) child.remove();
  let next = old.firstChild;
  const dropText = () => {
    while (next && !(next instanceof Element)) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    if (child instanceof Element) dropText();
    const match = child instanceof Text && next instanceof Text ? next : paired.get(child);
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match instanceof Text) morphText(match, child.data);
    else if (match) morphElement(match, child);
  }
  dropText();
}

function morphElement(old, fresh) {
  // Plotly owns what is inside a chart.
  if (old.isEqualNode(fresh) || "chart" in old.dataset) return;
  morphAttributes(old, fresh);
  if (!("leave" in fresh.dataset)) morphChildren(old, fresh);
}

export function morph(old, fresh) {
  const focused = document.activeElement;
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  morphElement(old, fresh);

  // A row that changes place is taken out and put back, which drops both.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  const moved = selection.anchorNode !== anchorNode || selection.focusNode !== focusNode;
  if (!isCollapsed && moved && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
    selection.setBaseAndExtent(...within(anchorNode, anchorOffset), ...within(focusNode, focusOffset));
  }
}
