// The tests that ran in the baseline and no longer do, by file and reason.

const MOST_LOST_NAMED = 200;
const totalOfLost = (lost) => sum(lost.map((one) => one.tests.length));

function lostRow(results, own) {
  const { file, reason, wholeFile } = own[0];
  const tests = [...new Set(own.flatMap((one) => one.tests))];
  const names = tests.slice(0, MOST_LOST_NAMED).map((test) => element("li", {}, element("code", {}, results.tests[test])));
  const rest = tests.length - names.length;
  const summary = element(
    "summary",
    {},
    element("code", { class: "title" }, file),
    element("span", { class: "quiet" }, ` ${count(tests.length, "test")} `),
    wholeFile && badge("lost", "the whole file"),
    element("span", {}, ` ${reason}`),
    results.cells.length > 1 && chips(own.map((one) => `${one.cell} × ${number(one.tests.length)}`)),
  );
  const more = rest && element("li", { class: "cut" }, `And ${number(rest)} more, which the search finds.`);
  return element("details", { class: "lost-group" }, summary, element("ul", {}, ...names, more));
}

function drawLost(results, { lost }, most) {
  const groups = groupBy(lost, ({ file, reason, wholeFile }) => JSON.stringify([file, reason, wholeFile]));
  groups.sort((a, b) => b[0].wholeFile - a[0].wholeFile || totalOfLost(b) - totalOfLost(a));
  const panel = byId("lost");
  panel.hidden = !groups.length;
  panel.querySelector(".size").textContent = number(totalOfLost(lost));
  panel.querySelector(".rows").replaceChildren(...groups.slice(0, most).map((own) => lostRow(results, own)));
  panel.querySelector(".more").hidden = groups.length <= most;
}
