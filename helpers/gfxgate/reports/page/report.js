// Every control writes the address, and `show` makes the page agree with it.

const TESTS_AT_A_TIME = 50;
const MOST_ROWS_TO_UNFOLD = 200;
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#34;": '"', "&#39;": "'" };
const [search, kind, cell, shown, clear] = ["search", "kind", "cell", "shown", "clear"].map((id) => document.getElementById(id));
const items = all(".item");
const groups = all(".group").map((group) => ({ group, own: all(".item", group), size: group.querySelector(".size")?.textContent, open: group.open }));
const texts = new Map();
let results = null; // Until they are unpacked.
let mostTests = TESTS_AT_A_TIME;
let drawn = ""; // The filter that the page shows.

const keyOf = (item) => `${item.dataset.cell}/${item.querySelector("code")?.textContent}`;

function buildBody(item) {
  const deferred = item.querySelector(":scope > noscript");
  if (deferred) deferred.outerHTML = deferred.textContent;
}

function textOf(item) {
  if (!texts.has(item)) {
    const cause = item.closest(".cause")?.firstElementChild;
    const parts = [...(cause ? all("code", cause) : []), ...all(":scope > summary, .rule, pre:not(.command)", item)];
    const deferred = item.querySelector("noscript")?.textContent.match(/(?<=<pre>|<p class="rule">)[^<]*/g) ?? [];
    const unescaped = deferred.join(" ").replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]);
    texts.set(item, searchable([item.dataset.cell, unescaped, ...parts.map((part) => part.textContent)].join(" ")));
  }
  return texts.get(item);
}

// Hides the rows that do not match, and returns the positions of the others by cell.
function filterItems(filter) {
  const positions = new Map();
  for (const item of items) {
    const { cell, kind, position } = item.dataset;
    item.hidden = !(
      (!filter.cell || cell === filter.cell) &&
      (!filter.kind || kind.split(" ").includes(filter.kind)) &&
      filter.words.every((word) => textOf(item).includes(word))
    );
    if (!item.hidden && position) positions.set(cell, (positions.get(cell) ?? new Set()).add(Number(position)));
  }
  let unfolded = 0;
  for (const { group, own, size, open } of groups) {
    const left = own.filter((item) => !item.hidden);
    group.hidden = filter.active && !left.length;
    group.querySelector(".size")?.replaceChildren(filter.active ? `${number(left.length)} of ${size}` : size);
    if (group.matches("details")) {
      group.open = filter.active ? unfolded < MOST_ROWS_TO_UNFOLD : open;
      unfolded += left.length;
    }
    for (const chip of all(":scope > summary .chips span", group)) chip.hidden = !left.some((item) => item.dataset.cell === chip.dataset.cell) && filter.active;
  }
  for (const section of all("#environment section")) section.hidden = Boolean(filter.cell) && section.dataset.cell !== filter.cell;
  return positions;
}

function draw(filter) {
  const positions = filter.active || !clear.hidden ? filterItems(filter) : new Map();
  clear.hidden = !filter.active;
  if (!results) return;
  const selected = select(results, filter, positions);
  drawCounts(selected);
  drawFiles(selected);
  drawSlowest(selected, results.cells.length > 1);
  for (const id of ["rules", "left-out"]) filterRows(id, filter, selected);
  document.getElementById("tests").hidden = !filter.active;
  shown.textContent = "";
  if (filter.active) {
    const tests = rankedTests(results, selected, filter.words);
    drawTests(results, selected, tests, mostTests);
    shown.textContent = `${number(selected.countWhere(() => true))} ${tests.length > mostTests ? "found" : "shown"}`;
  }
}

function show() {
  const state = readAddress();
  if (search.value !== state.q) search.value = state.q;
  kind.value = state.kind;
  cell.value = state.cell;
  for (const button of all(".counts button")) button.ariaPressed = button.value === state.kind;
  for (const button of all("button.cell")) button.ariaPressed = button.value === state.cell;

  const filter = { words: wordsOf(state.q), kind: state.kind, cell: state.cell };
  const asked = JSON.stringify([filter, mostTests, Boolean(results)]);
  if (asked !== drawn) draw({ ...filter, active: Boolean(filter.words.length || filter.kind || filter.cell) });
  drawn = asked;
  for (const item of items) {
    if (item.matches("details")) item.open = state.open.length > 0 && state.open.includes(keyOf(item));
    if (!item.open) continue;
    item.parentElement.open = true;
    buildBody(item);
  }
}

function change(changes, options) {
  writeAddress({ ...readAddress(), ...changes }, options);
  show();
}

function showAndScroll() {
  show();
  const last = readAddress().open.at(-1);
  if (last) items.find((item) => item.open && keyOf(item) === last)?.scrollIntoView({ block: "nearest" });
}

function toggleFilter(name, value) {
  change({ [name]: readAddress()[name] === value ? "" : value });
}

// One search is one step of the browser's history, however many keys it took.
let typing = false;
search.addEventListener("input", () => {
  mostTests = TESTS_AT_A_TIME;
  change({ q: search.value }, { replace: typing });
  typing = true;
});
search.addEventListener("change", () => (typing = false));
kind.addEventListener("input", () => change({ kind: kind.value }));
cell.addEventListener("input", () => change({ cell: cell.value }));
clear.addEventListener("click", () => {
  change({ q: "", kind: "", cell: "" });
  search.focus();
});
for (const button of all(".counts button")) button.addEventListener("click", () => toggleFilter("kind", button.value));
for (const button of all("button.cell")) button.addEventListener("click", () => toggleFilter("cell", button.value));
document.querySelector("#tests .more").addEventListener("click", () => {
  mostTests *= 4;
  show();
});
document.addEventListener("click", (event) => {
  const item = event.target.closest(".item > summary")?.parentElement;
  if (!item) return;
  event.preventDefault();
  const others = readAddress().open.filter((key) => key !== keyOf(item));
  change({ open: item.open ? others : [...others, keyOf(item)] });
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("popstate", () => {
  typing = false;
  showAndScroll();
});
// The browser's own "find in page" opens rows too.
document.addEventListener("toggle", ({ target }) => target.open && buildBody(target), true);
// Nothing may scroll to beneath the sticky bar.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 8}px`;
}).observe(document.querySelector("nav"));

showAndScroll();
loadResults(all("option", cell).slice(1).map((option) => option.value)).then((loaded) => {
  results = loaded;
  document.getElementById("files").open = results.files.length <= 30;
  show();
  document.body.dataset.ready = "";
});
