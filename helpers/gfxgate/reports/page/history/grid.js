// Cells by night. The grid is one stop for Tab, and the arrow keys move within it.

const grid = byId("grid");
const squaresOf = (parent) => all(".cell", parent);
const shownRows = () => [...grid.tBodies[0].rows].filter((row) => !row.hidden);
const cellsByName = new Map(site.cells.map((cell) => [cell.name, cell]));
const runOf = new Map(); // By square.
const squareOf = new Map(); // By the name that a run has in the address.

for (const row of grid.tBodies[0].rows) {
  const { name, runs } = cellsByName.get(row.dataset.cell);
  squaresOf(row).forEach((square, at) => {
    const key = `${name}/${runs[at].started}`;
    runOf.set(square, { ...runs[at], key });
    squareOf.set(key, square);
    square.tabIndex = -1;
  });
}

function describe(square) {
  const line = (...parts) => parts.some(Boolean) && element("p", {}, ...parts);
  const run = runOf.get(square);
  if (!run) return byId("chosen").replaceChildren(element("p", { class: "quiet" }, "Point at a square to read about its run, and click it for the report. The arrow keys and Enter do the same."));
  const expected = run.executed < run.expected ? `, against ${number(run.expected)} expected` : "";
  const lines = [
    line(element("b", {}, square.getAttribute("aria-label"))),
    line(run.reason),
    line(run.version && element("code", {}, run.version)),
    line(run.executed && `${count(run.executed, "test")} ran${expected}, in ${duration(run.seconds)}`),
    line(run.runners.length && `On ${run.runners.join(", ")}`),
    line(run.link && link(run.link, run.link === run.job ? "Open the CI job" : "Open the report"), run.job && run.job !== run.link && link(run.job, "CI job")),
  ];
  byId("chosen").replaceChildren(...lines.filter(Boolean));
}

function drawGrid(view) {
  for (const row of grid.tBodies[0].rows) row.hidden = !view.has(row.dataset.cell);
  byId("nights").hidden = !shownRows().length;
  grid.parentElement.scrollLeft = grid.scrollWidth; // The newest night is on the right.
}

function drawChosen(key) {
  const chosen = squareOf.get(key)?.closest("tr").hidden === false ? squareOf.get(key) : null;
  const stop = chosen ?? (shownRows()[0] && squaresOf(shownRows()[0]).at(-1));
  for (const other of all('.cell[tabindex="0"]', grid)) Object.assign(other, { tabIndex: -1, ariaCurrent: null });
  if (stop) Object.assign(stop, { tabIndex: 0, ariaCurrent: chosen && "true" });
  describe(chosen);
}

// Above the first row are the links to each night's whole report.
function neighbour(from, key) {
  const lines = [grid.tHead.rows[0], ...shownRows()];
  const stopsOf = (row) => all("a", row);
  const own = stopsOf(from.closest("tr"));
  const distance = (one) => Math.abs(one.parentElement.cellIndex - from.parentElement.cellIndex);
  const inRow = (offset) => {
    const other = lines[lines.indexOf(from.closest("tr")) + offset];
    return other && stopsOf(other).sort((a, b) => distance(a) - distance(b))[0];
  };
  return {
    ArrowLeft: () => own[own.indexOf(from) - 1],
    ArrowRight: () => own[own.indexOf(from) + 1],
    ArrowUp: () => inRow(-1),
    ArrowDown: () => inRow(1),
    Home: () => own[0],
    End: () => own.at(-1),
  }[key]?.();
}

const choose = (square) => runOf.has(square) && change({ run: runOf.get(square).key }, { replace: true });
grid.addEventListener("focusin", ({ target }) => choose(target));
grid.addEventListener("pointermove", ({ target }) => runOf.has(target) && describe(target));
grid.addEventListener("keydown", (event) => {
  const next = event.target.matches("a") && !event.altKey && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
// A finger cannot hover, so its tap shows the details, which have the link.
grid.addEventListener("click", (event) => {
  if (event.pointerType === "touch" && runOf.has(event.target)) event.preventDefault();
  choose(event.target);
});
