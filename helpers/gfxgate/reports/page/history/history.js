// Every control writes the address, and `show` makes the page agree with it. `run` is the chosen
// square, and `at` is the section that a link leads to.

const STATE = ["q", "cell", "run", "at"];
const LISTS = { red: drawRed, flaky: drawFlaky, slower: drawSlower, runners: drawRunners };
const AT_A_TIME = { red: 8, flaky: 15, slower: 15, runners: 15 };
const [filter, charted] = ["filter", "charted"].map(byId);
let most = { ...AT_A_TIME };
let drawn = ""; // What the sections were last drawn for.

function show() {
  const state = readAddress();
  if (filter.value !== state.q) filter.value = state.q;
  charted.value = state.cell;
  const asked = JSON.stringify([state.q, state.cell, most]);
  if (asked !== drawn) {
    const view = viewOf(state);
    drawWheels(view, state);
    drawGrid(view);
    drawCharts(view);
    for (const [id, draw] of Object.entries(LISTS)) {
      byId(id).hidden = !view.cells.length;
      draw(view, most[id]);
    }
  }
  drawn = asked;
  drawChosen(state.run);
}

function goTo(id) {
  const section = document.querySelector(`section[id="${CSS.escape(id)}"]`);
  section?.scrollIntoView();
  (section?.querySelector('.cell[tabindex="0"]') ?? section)?.focus({ preventScroll: true });
}

bindSearch(filter, (q) => {
  most = { ...AT_A_TIME };
  return { q, at: "" };
});
charted.addEventListener("input", () => change({ cell: charted.value }));
byId("cards").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  change({ q: button.value, at: "" });
  byId("good").focus({ preventScroll: true });
});
for (const id of Object.keys(LISTS)) {
  byId(id).querySelector(".more").addEventListener("click", () => {
    most[id] *= 4;
    show();
  });
}
// A link to a section would replace the whole address.
document.addEventListener("click", (event) => {
  const at = event.target.closest('a[href^="#"]')?.hash.slice(1);
  if (!at) return;
  event.preventDefault();
  change({ at });
  goTo(at);
});
addEventListener("popstate", show);

keepClearOfTheBar();
show();
goTo(readAddress().at);
document.body.dataset.ready = "";
