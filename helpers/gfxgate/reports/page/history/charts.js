// Totals by night of the cells in view. A series has a value or null for each of site.nights.

const shape = (tag, attributes, ...children) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A cell's last run of each night that executed a test. A run of the whole suite is preferred.
function nightlyRuns({ runs }) {
  const byNight = new Map();
  for (const run of runs.filter((run) => run.executed && run.verdict !== "inspected")) {
    if (!run.narrowed || (byNight.get(run.night)?.narrowed ?? true)) byNight.set(run.night, run);
  }
  return site.nights.map((night) => byNight.get(night) ?? null);
}

function totals(perCell, valueOf) {
  return site.nights.map((_, at) => {
    const runs = perCell.map((runs) => runs[at]).filter(Boolean);
    return runs.length ? sum(runs.map(valueOf)) : null;
  });
}

// A cell that has no time on some night is taken to have changed as the other cells did since the
// night before, or else the night after. So a blocked cell neither lowers the total nor hides a rise.
function timesOf(perCell) {
  const measured = perCell.map((runs) => runs.map((run) => (run?.complete && !run.narrowed && run.seconds) || null));
  const nights = site.nights.map((_, at) => at).filter((at) => measured.some((times) => times[at]));
  const times = measured.map((own) => [...own]);
  for (const order of [nights, nights.toReversed()]) {
    for (let step = 1; step < order.length; step++) {
      const [before, now] = [order[step - 1], order[step]];
      const both = times.filter((own) => own[before] && own[now]);
      const ratio = both.length ? sum(both.map((own) => own[now])) / sum(both.map((own) => own[before])) : 1;
      for (const own of times) own[now] ??= own[before] && own[before] * ratio;
    }
  }
  return site.nights.map((_, at) => (nights.includes(at) ? sum(times.map((own) => own[at])) : null));
}

// `marks` makes the shapes from the points, in a square of 100 that is stretched to fit.
function plot(title, series, written, [low, high], marks) {
  const x = (at) => (100 * (at + 0.5)) / series.length;
  const points = series.map((value, at) => (value === null ? null : { x: x(at), y: (100 * (high - value)) / (high - low), text: `${site.nights[at]}: ${written(value)}` }));
  const label = [title, ...points.filter(Boolean).slice(-7).map(({ text }) => text)].join("; ");
  const ends = (kind, ...texts) => element("div", { class: `${kind} quiet`, "aria-hidden": true }, ...texts.map((text) => element("span", {}, text)));
  return [
    ends("axis", written(high), written(low)),
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label }, ...marks(points)),
    ends("dates", site.nights[0], site.nights.at(-1)),
  ];
}

// A night with no value breaks the line.
function line(points) {
  const path = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point.x} ${point.y}` : "")).join("");
  const dot = ({ x, y, text }) => shape("path", { class: "dot", d: `M${x} ${y}h0` }, shape("title", {}, text));
  return [shape("path", { d: path }), ...points.filter(Boolean).map(dot)];
}

function bars(points) {
  const width = 80 / points.length;
  const bar = ({ x, y, text }) => shape("rect", { class: y < 100 ? "bad" : "none", x: x - width / 2, y: Math.min(y, 98), width, height: 100 - Math.min(y, 98) }, shape("title", {}, text));
  return points.filter(Boolean).map(bar);
}

function lineChart(title, series, written, rangeOf) {
  const values = series.filter((value) => value !== null);
  const caption = element("figcaption", {}, title, element("b", {}, values.length ? written(values.at(-1)) : "none"));
  return element("figure", { class: "panel" }, caption, ...(values.length ? plot(title, series, written, rangeOf(Math.min(...values), Math.max(...values)), line) : []));
}

function drawCharts({ cells }) {
  const perCell = cells.map(nightlyRuns);
  const failures = totals(perCell, (run) => run.failures);
  const tests = totals(perCell, (run) => run.executed);
  const rates = tests.map((total, at) => total && 100 * (1 - failures[at] / total));
  const whole = (value) => number(Math.round(value));
  const percent = (rate) => `${(Math.floor(rate * 100 + 1e-6) / 100).toFixed(2)}%`; // Never 100% beside a failure.
  const last = failures.findLast((value) => value !== null);
  byId("trends").hidden = last === undefined;
  if (last === undefined) return;
  byId("trends").querySelector(".charts").replaceChildren(
    element(
      "figure",
      { id: "failure-chart", class: "panel" },
      element("figcaption", {}, element("span", {}, "Failures each night, and ", element("strong", {}, number(last)), " on the last")),
      ...plot("Failures", failures, whole, [0, Math.max(1, ...failures)], bars),
    ),
    lineChart("Pass rate", rates, percent, (least) => [Math.min(least, 99.99), 100]),
    lineChart("Tests that ran", tests, whole, (_, most) => [0, most]),
    lineChart("Time, summed over cells", timesOf(perCell), duration, (least, most) => [Math.min(least, 0.8 * most), most]),
  );
}
