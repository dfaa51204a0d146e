// Every control writes the address, and `show` makes the page agree with it. On a cell's own page,
// `from` is the cell filter of the night's page, to which "All cells" returns.

const STATE = ["q", "kind", "cell", "from"];
const AT_A_TIME = { tests: 50, reasons: 15, lost: 10 };
const MOST_TILES_ON_A_PHONE = 4;
const [search, kind, cell, clear] = ["search", "kind", "cell", "clear"].map(byId);
const panels = all("details.panel[id]:not(.group)");
let results = null; // Until they are unpacked.
let most = { ...AT_A_TIME };
let drawn = ""; // What `draw` was last asked for.

function draw(state) {
  const filter = { words: wordsOf(state.q), kind: state.kind, cell: state.cell };
  filter.active = Boolean(filter.words.length || filter.kind || filter.cell);
  clear.hidden = !filter.active;
  for (const line of all(".about")) line.hidden = line.dataset.cell !== filter.cell;
  for (const part of all("section[data-cell]")) part.hidden = Boolean(filter.cell) && part.dataset.cell !== filter.cell;
  for (const panel of all(".by-cell")) {
    panel.hidden = all("section", panel).every((part) => part.hidden);
    panel.open ||= Boolean(filter.cell);
  }
  const positions = filterItems(filter);
  if (!results) return filter.active && drawGroups(filter);

  const selected = select(results, filter, positions);
  drawCounts(selected);
  drawTiles(selected, filter);
  drawGroups(filter, selected.byListing);
  drawReasons(results, selected, state, most.reasons);
  drawLost(results, selected, most.lost);
  drawFiles(results, selected);
  drawSlowest(results, selected);
  for (const id of ["rules", "left-out", "logs"]) filterRows(id, filter, selected);
  byId("tests").hidden = !filter.active || filter.kind === "lost";
  byId("shown").textContent = "";
  if (!byId("tests").hidden) drawTests(results, selected, filter, most.tests);
  byId("reasons").open = results.notExecuted.includes(filter.kind);
  if (byId("left-out")) byId("left-out").open = filter.words.length > 0;
}

// The filters go along to a cell's page, and come back.
function drawLinks({ q, kind, cell, from }) {
  const point = (anchor, state) => anchor.setAttribute("href", anchor.getAttribute("href").split("#")[0] + addressOf(state));
  for (const anchor of all("a[data-page]")) point(anchor, { q, kind, from: cell, open: [anchor.dataset.open] });
  for (const anchor of all("#subject a")) point(anchor, { q, kind, from, open: ["logs"] });
  if (byId("back")) point(byId("back"), { q, kind, cell: from });
}

function show() {
  const state = readAddress();
  if (search.value !== state.q) search.value = state.q;
  kind.value = state.kind;
  cell.value = state.cell;
  for (const button of all(".counts button")) button.ariaPressed = button.value === state.kind;
  for (const button of all("button.cell")) button.ariaPressed = button.value === state.cell;

  const asked = JSON.stringify([state.q, state.kind, state.cell, most, Boolean(results)]);
  if (asked !== drawn) {
    draw(state);
    drawLinks(state);
  }
  drawn = asked;
  openRows(state.open);
  for (const panel of panels) panel.open ||= state.open.includes(panel.id);
}

// What was opened last goes to the top of the window, below the sticky bar.
function showAndScroll() {
  show();
  const last = readAddress().open.at(-1);
  if (last) (panels.find((panel) => panel.id === last) ?? items.find((item) => item.open && keyOf(item) === last))?.scrollIntoView();
}

function toggleFilter(name, value) {
  change({ [name]: readAddress()[name] === value ? "" : value });
}

function toggleOpen(details, key) {
  const others = readAddress().open.filter((other) => other !== key);
  details.open = !details.open;
  change({ open: details.open ? [...others, key] : others });
}

bindSearch(search, (q) => {
  most = { ...AT_A_TIME };
  return { q };
});
kind.addEventListener("input", () => change({ kind: kind.value }));
cell.addEventListener("input", () => change({ cell: cell.value }));
clear.addEventListener("click", () => {
  change({ q: "", kind: "", cell: "" });
  search.focus();
});
for (const button of all(".counts button")) button.addEventListener("click", () => toggleFilter("kind", button.value));
for (const button of all("button.cell")) button.addEventListener("click", () => toggleFilter("cell", button.value));
for (const id of Object.keys(AT_A_TIME)) {
  document.querySelector(`#${id} .more`).addEventListener("click", () => {
    most[id] *= 4;
    show();
  });
}
document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (!details?.matches(".item") && !panels.includes(details)) return;
  event.preventDefault();
  toggleOpen(details, details.id || keyOf(details));
});
addEventListener("popstate", showAndScroll);
// The browser's own "find in page" opens rows too.
document.addEventListener("toggle", ({ target }) => target.open && buildBody(target), true);

if (all(".tile").length > MOST_TILES_ON_A_PHONE && matchMedia("(max-width: 40rem)").matches) byId("cells").open = false;
keepClearOfTheBar();
showAndScroll();
loadResults(all("option", cell).slice(1).map((option) => option.value)).then((loaded) => {
  results = loaded;
  byId("files").open = results.files.length <= 30;
  showAndScroll();
  document.body.dataset.ready = "";
});
