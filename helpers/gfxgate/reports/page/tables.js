// The parts of the page that are drawn from the selected results.

const FAILURES = ["failed", "crashed", "timed-out"];
const STATUSES = ["new", "never-compared", "known"];
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function duration(centiseconds) {
  if (centiseconds < 6000) return `${(centiseconds / 100).toFixed(1)}s`;
  const seconds = Math.round(centiseconds / 100);
  const pair = (large, unit, small) => `${Math.floor(large)}${unit}${String(Math.floor(small)).padStart(2, "0")}`;
  return seconds < 3600 ? `${pair(seconds / 60, "m", seconds % 60)}s` : `${pair(seconds / 3600, "h", (seconds / 60) % 60)}m`;
}

// Strings among the children become text, never markup.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

const badge = (word) => element("span", { class: `badge ${word}` }, word.replace("never-", "never "));
const chips = (names) => element("span", { class: "chips" }, ...names.flatMap((name) => [" ", element("span", {}, name)]));

function fillTable(id, rows) {
  const panel = document.getElementById(id);
  panel.hidden = !rows.length;
  panel.querySelector("tbody").replaceChildren(...rows);
  panel.querySelector(".size")?.replaceChildren(number(rows.length));
}

function drawCounts(selected) {
  for (const button of all(".counts button")) {
    const total = selected.countWhere(({ outcome, kind }) => [outcome, kind].includes(button.value));
    button.querySelector("b").textContent = number(total);
    button.classList.toggle("none", !total);
  }
}

function drawFiles({ files }) {
  const outcomes = all("#files [data-outcome]").map((heading) => heading.dataset.outcome);
  const longest = files.reduce((most, file) => Math.max(most, file.centiseconds), 1);
  const cell = (outcome, total) =>
    element("td", { class: FAILURES.includes(outcome) ? "n bad" : "n", "data-label": outcome }, total && number(total));
  const row = (file) =>
    element(
      "tr",
      {},
      element("td", {}, element("code", {}, file.name)),
      ...outcomes.map((outcome) => cell(outcome, file.counts[outcome])),
      element("td", { class: "n", "data-label": "time" }, duration(file.centiseconds)),
      element("td", { class: "chart" }, element("div", { class: "bar", style: `width:${(100 * file.centiseconds) / longest}%` })),
    );
  fillTable("files", files.sort((a, b) => b.centiseconds - a.centiseconds).map(row));
}

function drawSlowest({ slowest }, several) {
  const row = ({ test, cell, centiseconds }) =>
    element(
      "tr",
      {},
      element("td", {}, element("code", {}, test)),
      element("td", { class: "n" }, duration(centiseconds)),
      several && element("td", { class: "quiet" }, cell),
    );
  fillTable("slowest", slowest.map(row));
}

// The rules and the files left out are in the page already, so they are only hidden and recounted.
function filterRows(id, { words, kind, cell }, { byRule }) {
  const panel = document.getElementById(id);
  if (!panel) return;
  const rows = all("[data-cells]", panel);
  for (const row of rows) {
    const cells = row.dataset.cells.split(" ");
    const selected = byRule.get(row.cells[0].textContent) ?? 0;
    const text = searchable(row.textContent);
    row.hidden = !selected && Boolean(kind || (cell && !cells.includes(cell)) || !words.every((word) => text.includes(word)));
    const hits = row.dataset.hits?.split(" ").reduce((sum, own, at) => sum + (!cell || cells[at] === cell ? Number(own) : 0), 0);
    row.querySelector(".n")?.replaceChildren(number(words.length || kind ? selected : hits));
  }
  const left = rows.filter((row) => !row.hidden).length;
  panel.hidden = !left;
  panel.querySelector(".size").textContent = number(left);
}

function drawTests(results, selected, tests, most) {
  const several = results.cells.length > 1;
  const line = ([{ outcome, kind, reason, rule }, cells]) =>
    element(
      "p",
      {},
      badge(outcome),
      " ",
      (STATUSES.includes(kind) || kind === "fixed") && badge(kind),
      " ",
      reason ?? "Its reason is in results.jsonl.",
      rule && element("span", { class: "quiet" }, ` ${rule.action} rule at ${rule.source}: ${rule.reason} `),
      /^https?:\/\//.test(rule?.issue) && element("a", { href: rule.issue }, "issue"),
      several && chips(cells),
    );
  const row = ([test, notes]) => {
    const present = [...notes.values()].flat();
    const absent = selected.cells.map(({ name }) => name).filter((name) => !present.includes(name));
    const missing = absent.length && element("p", { class: "quiet" }, "No result in ", absent.length > 3 ? count(absent.length, "other cell") : absent.join(", "));
    return element("div", { class: "test" }, element("code", {}, results.tests[test]), ...[...notes].map(line), missing);
  };
  const section = document.getElementById("tests");
  const rows = [...notesOf(results, selected, tests.slice(0, most))].map(row);
  const nothing = element("p", { class: "quiet" }, "No test in this report matches. It may not exist, or its file was not run.");
  section.querySelector(".rows").replaceChildren(...(rows.length ? rows : [nothing]));
  section.querySelector(".size").textContent = count(tests.length, "test");
  section.querySelector(".more").hidden = tests.length <= most;
}
