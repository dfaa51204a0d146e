const grid = document.getElementById("grid");
const chosen = document.getElementById("chosen");
const squaresOf = (parent) => [...parent.querySelectorAll(".cell")];
const shownRows = () => [...grid.tBodies[0].rows].filter((row) => !row.hidden);

// The grid is one stop for Tab, and the arrow keys move within it.
function makeTabStop(square) {
  for (const other of grid.querySelectorAll('.cell[tabindex="0"]')) other.tabIndex = -1;
  if (square) square.tabIndex = 0;
}
const resetTabStop = () => makeTabStop(shownRows()[0] && squaresOf(shownRows()[0]).at(-1));

function describe(square) {
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  chosen.replaceChildren(element("b", square.getAttribute("aria-label")), element("span", square.title));
  if (square.href) chosen.append(Object.assign(element("a", "Open the report"), { href: square.href }));
  chosen.hidden = false;
}

function neighbour(square, key) {
  const row = square.closest("tr");
  const own = squaresOf(row);
  const column = (one) => one.parentElement.cellIndex;
  const distance = (one) => Math.abs(column(one) - column(square));
  const inRow = (offset) => {
    const other = shownRows()[shownRows().indexOf(row) + offset];
    return other && squaresOf(other).sort((a, b) => distance(a) - distance(b))[0];
  };
  return {
    ArrowLeft: () => own[own.indexOf(square) - 1],
    ArrowRight: () => own[own.indexOf(square) + 1],
    ArrowUp: () => inRow(-1),
    ArrowDown: () => inRow(1),
    Home: () => own[0],
    End: () => own.at(-1),
  }[key]?.();
}

grid.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".cell")) return;
  makeTabStop(target);
  describe(target);
});
grid.addEventListener("keydown", (event) => {
  const next = event.target.matches(".cell") && !event.altKey && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
// A finger cannot hover, so its tap shows the details, which have the link.
grid.addEventListener("click", (event) => {
  if (!event.target.matches(".cell")) return;
  if (event.pointerType === "touch") event.preventDefault();
  describe(event.target);
});

const filter = document.getElementById("filter");
filter.hidden = false;
filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const item of document.querySelectorAll("[data-name]")) {
    item.hidden = !words.every((word) => item.dataset.name.toLowerCase().includes(word));
  }
  resetTabStop();
});

const charted = document.getElementById("charted");
if (charted) {
  charted.hidden = charted.length <= 2;
  charted.addEventListener("change", () => {
    document.querySelectorAll(".charts").forEach((own, index) => (own.hidden = index !== charted.selectedIndex));
  });
}

for (const square of squaresOf(grid)) square.tabIndex = -1;
resetTabStop();
grid.parentElement.scrollLeft = grid.scrollWidth; // The newest night is on the right.
