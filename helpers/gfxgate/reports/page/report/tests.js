// "All results": each test that matches, with its outcome in each cell.

function noteLine(results, { outcome, kind, reason, rule }, cells, lead) {
  return element(
    "p",
    {},
    lead && element("span", { class: "quiet" }, lead),
    badge(outcome),
    " ",
    (kind in results.statuses || kind === "fixed") && badge(kind, results.statuses[kind]),
    " ",
    reason ?? "Its reason is in results.jsonl.",
    rule && element("span", { class: "quiet" }, ` ${rule.action} rule at ${rule.source}: ${rule.reason} `),
    /^https?:\/\//.test(rule?.issue) && link(rule.issue, "issue"),
    results.cells.length > 1 && chips(cells),
  );
}

// In a cell that has no result for a test, the result of its whole file says why.
function testRow(results, selected, test, notes) {
  let absent = selected.cells.map(({ name }) => name);
  const linesOf = (own, lead) =>
    [...(own ?? [])].flatMap(([note, names]) => {
      const cells = names.filter((name) => absent.includes(name));
      absent = absent.filter((name) => !cells.includes(name));
      return cells.length ? [noteLine(results, note, cells, lead)] : [];
    });
  const lines = [...linesOf(notes.get(test)), ...linesOf(notes.get(results.wholeFiles.get(results.fileOf[test])), "Its file: ")];
  const where = absent.length > 3 ? count(absent.length, "other cell") : absent.join(", ");
  const missing = absent.length && results.tests[test].includes("::") && element("p", { class: "quiet" }, `No result in ${where}`);
  return element("div", { class: "test" }, element("code", {}, results.tests[test]), ...lines, missing);
}

// A test that matches nowhere may be in a file that gave no tests: the one that the search names,
// or else any of them.
function filesThatMayHoldIt(results, words, notes) {
  const files = [...results.wholeFiles.values()].filter((file) => notes.get(file).size);
  const named = words.filter((word) => word.includes(".py"));
  const isNamed = (file) => named.some((word) => word.startsWith(searchable(results.tests[file].replace(/ \[\w+\]$/, ""))));
  return named.length ? files.filter(isNamed) : files;
}

function drawTests(results, selected, filter, most) {
  const matched = rankedTests(results, selected, filter.words);
  const notes = notesOf(results, selected, [...matched.slice(0, most), ...results.wholeFiles.values()]);
  const tests = matched.length || !filter.words.length ? matched : filesThatMayHoldIt(results, filter.words, notes);
  const advice = selected.lost.length ? "It ran in the baseline, and is listed above." : tests.length ? "It may be in a file that gave no tests:" : "It may not exist, or its file was not run.";
  const section = byId("tests");
  section.querySelector(".rows").replaceChildren(
    ...(matched.length ? [] : [element("p", { class: "quiet" }, `No test in this report matches. ${advice}`)]),
    ...tests.slice(0, most).map((test) => testRow(results, selected, test, notes)),
  );
  section.querySelector(".size").textContent = count(matched.length, "test");
  section.querySelector(".more").hidden = tests.length <= most;
  byId("shown").textContent = `${number(selected.countWhere(() => true))} ${matched.length > most ? "found" : "shown"}`;
}
