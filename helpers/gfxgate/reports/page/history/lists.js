// The lists of failing, flaky and slower tests and of runners, for the cells in view.

const TESTS_UNFOLDED = 3;
const code = (text) => element("code", {}, text);
const quiet = (text) => element("span", { class: "quiet" }, text);
const lastNight = site.nights.at(-1);

// `draw` makes the nodes for the first of the entries.
function fillSection(id, entries, most, nothing, draw) {
  const nodes = entries.length ? draw(entries.slice(0, most)) : [element("p", { class: "quiet" }, nothing)];
  byId(id).querySelector(".rows").replaceChildren(...nodes.filter(Boolean));
  byId(id).querySelector(".more").hidden = entries.length <= most;
}

// A column is its heading and its class. On a phone a heading goes before its value.
function table(columns, rows) {
  const head = columns.map(([heading, kind = ""]) => element("th", { class: kind }, heading));
  const field = (value, at) => {
    const [heading, kind = ""] = columns[at];
    return element("td", { class: kind, ...(at && { "data-label": heading.toLowerCase() }) }, value);
  };
  const body = rows.map((row) => element("tr", {}, ...row.map(field)));
  return element("table", { class: "stack" }, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
}

function since(night) {
  return night === lastNight ? badge("new", `new on ${night}`) : badge("known", `since ${night}`);
}

// The same tests that broke on one night, in one or more cells.
function breakCard(own) {
  const { night, tests, total } = own[0];
  const item = ({ name, message }) => element("li", {}, code(name), " ", quiet(message));
  const rest = [...tests.slice(TESTS_UNFOLDED).map(item), total > tests.length && element("li", { class: "quiet" }, `The report has the other ${number(total - tests.length)}.`)];
  const changesOf = (one) => (one.changes.length ? one.changes.join("; ") : one.passed_before ? "nothing that is recorded" : "no earlier pass is recorded");
  const why = groupBy(own, changesOf).map((alike, _, { length }) => {
    const where = length === 1 ? "" : ` in ${alike[0].cell}${alike[1] ? ` and ${alike.length - 1} more` : ""}`;
    return element("p", { class: "quiet changes" }, `What changed${where}: ${changesOf(alike[0])}`);
  });
  return element(
    "article",
    { class: `break panel ${night === lastNight ? "failed" : ""}` },
    element("p", {}, since(night), " ", element("b", {}, count(total, "test")), chips(own.map((one) => link(one.link, one.cell)))),
    tests.length && element("ul", {}, ...tests.slice(0, TESTS_UNFOLDED).map(item)),
    rest.some(Boolean) && element("details", {}, element("summary", {}, `${number(total - tests.slice(0, TESTS_UNFOLDED).length)} more`), element("ul", {}, ...rest)),
    ...why,
  );
}

// A cell whose last run did not pass, with no failing test to say why.
function troubleOf({ name, runs }) {
  const last = runs.at(-1);
  if (!last || last.failures || ["passed", "inspected"].includes(last.verdict)) return null;
  const first = runs[runs.findLastIndex((run) => run.verdict !== last.verdict) + 1];
  const line = () => element("p", {}, since(first.night), " ", badge(last.verdict), chips([link(last.link, name)]), " ", element("span", { class: "reason" }, last.reason));
  return { night: first.night, draw: () => element("article", { class: `break panel ${last.verdict}` }, line()) };
}

function drawRed(view, most) {
  const narrowed = (one) => {
    const tests = one.tests.filter((test) => view.matches(`${test.name} ${test.message}`));
    return view.aboutTests ? { ...one, tests, total: tests.length } : one;
  };
  const breaks = site.breaks.filter((one) => view.has(one.cell)).map(narrowed).filter((one) => one.total);
  const alike = groupBy(breaks, (one) => JSON.stringify([one.night, one.total, one.tests.map((test) => test.name)]));
  const entries = [...alike.map((own) => ({ night: own[0].night, draw: () => breakCard(own) })), ...(view.aboutTests ? [] : view.cells.map(troubleOf).filter(Boolean))];
  entries.sort((a, b) => b.night.localeCompare(a.night));
  fillSection("red", entries, most, "Nothing is failing.", (first) => first.map((entry) => entry.draw()));
}

function drawFlaky(view, most) {
  const tests = site.flaky.filter((test) => view.matches(test.name)).map((test) => ({ ...test, cells: test.cells.filter((one) => view.has(one.cell)) }));
  const row = ({ name, cells }) => {
    const [failures, runs] = ["failures", "runs"].map((field) => sum(cells.map((one) => one[field])));
    const last = cells.map((one) => one.last_failed).sort().at(-1);
    return [code(name), `${Math.round((100 * failures) / runs)}%`, `${number(failures)} of ${count(runs, "run")}`, last, cells[0].cell + (cells[1] ? ` and ${cells.length - 1} more` : "")];
  };
  const columns = [["Test"], ["Rate", "n"], ["Failed in", "n"], ["Last failed", "n"], ["Cells", "quiet wide"]];
  fillSection("flaky", tests.filter((test) => test.cells.length), most, "No test is flaky.", (first) => [table(columns, first.map(row))]);
}

function drawSlower(view, most) {
  const slower = site.slower.filter((one) => view.has(one.cell) && view.matches(one.name));
  const row = (one) => [code(one.name), duration(one.before), duration(one.after), one.cell, code(one.build)];
  const columns = [["File or test"], ["Before", "n"], ["After", "n"], ["Cell", "quiet wide"], ["Since", "wide"]];
  fillSection("slower", slower, most, "Nothing has become slower.", (first) => [table(columns, first.map(row))]);
}

// site.runners has an entry for each runner in each cell.
function drawRunners(view, most) {
  const KINDS = ["blocked", "faults", "only_here"];
  const machines = groupBy(site.runners.filter((one) => view.has(one.cell) && view.matches(one.name)), (one) => one.name).map((own) => {
    const [runs, ...counts] = ["runs", ...KINDS].map((field) => sum(own.map((one) => one[field])));
    return { name: own[0].name, runs, counts, findings: own.flatMap((one) => one.findings.map((found) => ({ ...found, cell: one.cell }))) };
  });
  const troubled = machines.filter((one) => sum(one.counts)).sort((a, b) => sum(b.counts) - sum(a.counts));
  const sound = machines.filter((one) => !sum(one.counts));
  const finding = ({ kind, day, link: href, cell, text }) => element("li", {}, badge("blocked", kind), " ", link(href, day), ` ${cell}: ${text}`);
  const row = ({ name, runs, counts, findings }) => [
    element("details", {}, element("summary", {}, name), element("ul", {}, ...findings.map(finding))),
    number(runs),
    ...counts.map((total) => element("span", { class: total ? "bad" : "quiet" }, number(total))),
  ];
  const columns = [["Runner"], ["Runs", "n"], ["Blocked", "n"], ["GPU faults", "n"], ["Failing only here", "n"]];
  fillSection("runners", troubled, most, "No runner has a fault of its own.", (first) => [table(columns, first.map(row))]);
  const names = sound.map(({ name, runs }) => `${name} (${count(runs, "run")})`).join(", ");
  if (names) byId("runners").querySelector(".rows").append(element("p", {}, quiet(`Nothing to report from ${count(sound.length, "runner")}: `), `${names}.`));
}
