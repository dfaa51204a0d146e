// The counts and tables that are drawn from the selected results.

function fillTable(id, rows, size = rows.length) {
  const panel = byId(id);
  panel.hidden = !rows.length;
  panel.querySelector("tbody").replaceChildren(...rows);
  panel.querySelector(".size")?.replaceChildren(number(size));
}

const bar = (share) => element("td", { class: "chart" }, element("div", { class: "bar", style: `width:${100 * share}%` }));

function drawCounts(selected) {
  for (const button of all(".counts button")) {
    const total = button.value === "lost" ? totalOfLost(selected.lost) : selected.countWhere(({ outcome, kind }) => outcome === button.value || kind === button.value);
    button.querySelector("b").textContent = number(total);
    button.classList.toggle("none", !total);
  }
}

function drawTiles({ byCell }, { words, kind }) {
  const narrowed = Boolean(words.length || kind);
  for (const button of all("button.cell")) {
    const [whole, matching] = all("small", button);
    [whole.hidden, matching.hidden] = [narrowed, !narrowed];
    matching.textContent = byCell[button.value] ? `${number(byCell[button.value])} ${words.length ? "found" : kind}` : "none";
    button.parentElement.classList.toggle("none", narrowed && !byCell[button.value]);
  }
}

function drawReasons({ notExecuted }, { counted }, state, most) {
  const byReason = new Map();
  for (const { outcome, reason, rule, total } of counted.filter((note) => notExecuted.includes(note.outcome))) {
    const text = reason === null ? "Other reasons, which are in results.jsonl" : reason || rule?.reason || "";
    const key = `${outcome} ${text}`;
    byReason.set(key, { outcome, text, known: Boolean(text) && reason !== null, total: total + (byReason.get(key)?.total ?? 0) });
  }
  const reasons = [...byReason.values()].sort((a, b) => b.total - a.total);
  const row = ({ outcome, text, known, total }) =>
    element(
      "tr",
      {},
      element("td", { class: "wide reason" }, link(known && addressOf({ ...state, q: text, kind: outcome, open: [] }), text || "No reason was given")),
      element("td", {}, badge(outcome)),
      element("td", { class: "n" }, number(total)),
      bar(total / reasons[0].total),
    );
  fillTable("reasons", reasons.slice(0, most).map(row), sum(reasons.map((one) => one.total)));
  byId("reasons").querySelector(".more").hidden = reasons.length <= most;
}

function drawFiles({ failures }, { files }) {
  const outcomes = all("#files [data-outcome]").map((heading) => heading.dataset.outcome);
  const longest = files.reduce((most, file) => Math.max(most, file.centiseconds), 1);
  const cell = (outcome, total) => element("td", { class: failures.includes(outcome) ? "n bad" : "n", "data-label": outcome }, total && number(total));
  const row = (file) =>
    element(
      "tr",
      {},
      element("td", {}, element("code", {}, file.name)),
      ...outcomes.map((outcome) => cell(outcome, file.counts[outcome])),
      element("td", { class: "n", "data-label": "time" }, duration(file.centiseconds / 100)),
      bar(file.centiseconds / longest),
    );
  fillTable("files", files.sort((a, b) => b.centiseconds - a.centiseconds).map(row));
}

function drawSlowest({ cells }, { slowest }) {
  const row = ({ test, cell, centiseconds }) =>
    element(
      "tr",
      {},
      element("td", {}, element("code", {}, test)),
      element("td", { class: "n" }, duration(centiseconds / 100)),
      cells.length > 1 && element("td", { class: "quiet" }, cell),
    );
  fillTable("slowest", slowest.map(row));
}

// The rules, the files left out and the logs are in the page already, so they are only hidden and
// recounted. A row stays if it has selected results, or if its own text matches.
function filterRows(id, { words, kind, cell }, { byRule, files }) {
  const panel = byId(id);
  if (!panel) return;
  const rows = all("[data-cells]", panel);
  const byFile = new Map(files.map((file) => [file.name, file.total]));
  for (const row of rows) {
    const cells = row.dataset.cells.split(" ");
    const name = row.cells[0].textContent;
    const selected = (id === "rules" ? byRule : byFile).get(name) ?? 0;
    const text = searchable(row.textContent);
    const named = words.every((word) => text.includes(word)) || words.some((word) => word.startsWith(searchable(name)));
    row.hidden = Boolean(cell && !cells.includes(cell)) || (!selected && Boolean(kind || !named));
    const hits = sum(row.dataset.hits?.split(" ").filter((_, at) => !cell || cells[at] === cell).map(Number) ?? []);
    row.querySelector(".n")?.replaceChildren(number(words.length || kind ? selected : hits));
  }
  const left = rows.filter((row) => !row.hidden).length;
  panel.hidden = !left;
  panel.querySelector(".size").textContent = number(left);
}
