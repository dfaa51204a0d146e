// The rows of failures and notices, and the groups that hold them. They are in the page already.

const MOST_ROWS_TO_UNFOLD = 200;
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#34;": '"', "&#39;": "'" };
const items = all(".item");
const groups = all(".group").map((group) => ({ group, own: all(".item", group), openAtFirst: group.open }));
const texts = new Map();

const keyOf = (item) => `${item.dataset.cell}/${item.querySelector("code")?.textContent}`;

function buildBody(item) {
  const deferred = item.querySelector(":scope > noscript");
  if (deferred) deferred.outerHTML = deferred.textContent;
}

function textOf(item) {
  if (!texts.has(item)) {
    const cause = item.closest(".cause")?.firstElementChild;
    const parts = [...(cause ? all("code", cause) : []), ...all(":scope > summary, .what, .rule, pre:not(.command)", item)];
    const deferred = item.querySelector("noscript")?.textContent.match(/(?<=<pre>|<p class="rule">)[^<]*/g) ?? [];
    const unescaped = deferred.join(" ").replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]);
    texts.set(item, searchable([item.dataset.cell, unescaped, ...parts.map((part) => part.textContent)].join(" ")));
  }
  return texts.get(item);
}

// Hides the rows that do not match. Returns, for every cell, the positions of those that do.
function filterItems(filter) {
  const positions = new Map();
  for (const item of items) {
    const { cell, kind, position } = item.dataset;
    const matches = (!filter.kind || kind.split(" ").includes(filter.kind)) && filter.words.every((word) => textOf(item).includes(word));
    item.hidden = !matches || Boolean(filter.cell && cell !== filter.cell);
    if (matches && position) positions.set(cell, (positions.get(cell) ?? new Set()).add(Number(position)));
  }
  return positions;
}

// `byListing` counts every result that matches, whether or not the page had room for its row.
function drawGroups(filter, byListing) {
  let unfolded = 0;
  for (const { group, own, openAtFirst } of groups) {
    const shown = own.filter((item) => !item.hidden);
    const tally = byListing?.[group.dataset.listing];
    group.hidden = !shown.length && !tally;
    if (group.matches("details")) {
      group.open = filter.active ? unfolded < MOST_ROWS_TO_UNFOLD : openAtFirst;
      unfolded += shown.length;
    }
    if (tally) {
      drawHeading(group.firstElementChild, tally);
      drawLeftOut(group, tally, shown);
    }
  }
}

function drawHeading(heading, { total, kinds, cells }) {
  const size = heading.querySelector(".size");
  size.textContent = size.dataset.noun ? count(total, size.dataset.noun) : number(total);
  for (const mark of all("[data-status]", heading)) {
    const own = kinds[mark.dataset.status] ?? 0;
    mark.hidden = !own;
    mark.textContent = mark.textContent.replace(/^\S+/, number(own));
  }
  for (const chip of all("[data-cell]", heading)) {
    const own = cells[chip.dataset.cell] ?? 0;
    chip.hidden = !own;
    chip.textContent = `${chip.dataset.cell} × ${number(own)}`;
  }
  if (heading.parentElement.matches(".cause")) heading.parentElement.classList.toggle("has-new", Boolean(kinds.new));
}

function drawLeftOut(group, { total, cells }, shown) {
  const notice = group.querySelector(":scope > .left-out");
  const missing = total - shown.length;
  notice.hidden = missing <= 0;
  if (notice.hidden) return;
  const rest = { ...cells };
  for (const item of shown) rest[item.dataset.cell]--;
  const pageOf = (name) => all("#grid a").find((one) => one.dataset.page === name);
  const links = Object.keys(rest)
    .filter((name) => rest[name] > 0 && pageOf(name))
    .map((name) => element("a", { href: pageOf(name).getAttribute("href"), "data-page": name }, `${name} × ${number(rest[name])}`));
  const what = group.id === "failures" ? `${count(missing, "failure")} did not fit in this list.` : `And ${number(missing)} more.`;
  const where = links.length ? ["The search finds them, and each cell's page has more room:", chips(links)] : ["The search finds them, and results.jsonl has them whole."];
  notice.replaceChildren(what, " ", ...where);
}

function openRows(keys) {
  for (const item of items) {
    if (item.matches("details")) item.open = keys.length > 0 && keys.includes(keyOf(item));
    if (!item.open) continue;
    item.parentElement.open = true;
    buildBody(item);
  }
}
