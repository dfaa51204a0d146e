// Every result of the report, as reports/index.py packs them.

const MOST_WORDS = 30; // Each word of a search is a bit of one integer.
const SLOWEST = 25;

const textOfNote = ({ outcome, reason, rule }) => searchable([outcome, reason, rule?.source, rule?.reason, rule?.issue].join(" "));

// The tests' numbers are stored as the steps between them.
function summed(steps) {
  for (let at = 1; at < steps.length; at++) steps[at] += steps[at - 1];
  return steps;
}

async function loadResults(cellNames) {
  const text = atob(byId("index").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const packed = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();

  const tests = packed.tests.split("\n");
  const notes = packed.notes.map(([outcome, kind, reason, rule, listing]) => ({ outcome, kind, reason, rule: packed.rules[rule], listing }));
  const cells = packed.cells.map(([steps, notes, centiseconds], number) => ({ name: cellNames[number], tests: summed(steps), notes, centiseconds }));
  const lost = packed.lost.map(([cell, file, reason, wholeFile, steps]) => ({ cell: cellNames[cell], file, reason, wholeFile, tests: summed(steps) }));
  let forSearch;
  const searchableTests = () => (forSearch ??= searchable(packed.tests).split("\n"));
  const { failures, notExecuted, statuses } = packed;
  return { tests, searchableTests, notes, cells, lost, failures, notExecuted, statuses, ...filesOf(tests) };
}

// The names of the files, each with its variant, and the number of each test's file. A file that
// failed, skipped itself or was hidden has a result of its own: `wholeFiles` has these, by file.
function filesOf(tests) {
  const numbers = new Map();
  const fileOf = new Uint32Array(tests.length);
  const wholeFiles = new Map();
  let file = null;
  let fileNumber = 0;
  tests.forEach((test, at) => {
    const cut = test.indexOf("::");
    const variant = test.endsWith("]") ? (/ \[\w+\]$/.exec(test)?.[0] ?? "") : "";
    const own = cut < 0 ? test : test.slice(0, cut) + variant;
    if (own !== file) {
      file = own;
      fileNumber = numbers.get(file) ?? numbers.set(file, numbers.size).size - 1;
    }
    fileOf[at] = fileNumber;
    if (cut < 0 && test) wholeFiles.set(fileNumber, at);
  });
  return { files: [...numbers.keys()], fileOf, wholeFiles };
}

// How many results a cause or a notice has: in all, of each status, and in each cell.
class Tally {
  total = 0;
  kinds = {};
  cells = {};

  add(cell, kind) {
    this.total++;
    this.kinds[kind] = (this.kinds[kind] ?? 0) + 1;
    this.cells[cell] = (this.cells[cell] ?? 0) + 1;
  }
}

// The results that match a filter, and every total that the page shows. `alsoMatching` has, by
// cell, the positions of those whose tracebacks or output hold the words.
function select(results, { words: allWords, kind, cell }, alsoMatching) {
  const words = allWords.slice(0, MOST_WORDS);
  const bitsIn = (text) => words.reduce((bits, word, at) => bits | (text.includes(word) << at), 0);
  const allBits = (1 << words.length) - 1;
  const testBits = words.length ? results.searchableTests().map(bitsIn) : new Int32Array(results.tests.length);
  const noteBits = results.notes.map((note) => words.length && bitsIn(textOfNote(note)));
  const ofKind = results.notes.map((note) => !kind || note.outcome === kind || note.kind === kind);

  const byNote = new Uint32Array(results.notes.length);
  const byCell = {}; // Also of the cells that are not chosen, for their tiles.
  const byListing = {};
  const matchedTests = new Uint8Array(results.tests.length);
  const files = results.files.map((name) => ({ name, counts: {}, total: 0, centiseconds: 0 }));
  const slowest = [];
  for (const { name, tests, notes, centiseconds } of results.cells) {
    const cellBits = bitsIn(name.toLowerCase());
    const also = alsoMatching.get(name);
    const chosen = !cell || name === cell;
    let matching = 0;
    for (let at = 0; at < tests.length; at++) {
      const test = tests[at];
      const note = notes[at];
      if (!ofKind[note] || ((testBits[test] | noteBits[note] | cellBits) !== allBits && !also?.has(at))) continue;
      matching++;
      if (!chosen) continue;
      byNote[note]++;
      matchedTests[test] = 1;
      const { outcome, kind, listing } = results.notes[note];
      if (listing) (byListing[listing] ??= new Tally()).add(name, kind);
      if (listing && results.failures.includes(outcome)) (byListing.failures ??= new Tally()).add(name, kind);
      const file = files[results.fileOf[test]];
      file.counts[outcome] = (file.counts[outcome] ?? 0) + 1;
      file.total++;
      file.centiseconds += centiseconds[at];
      if (centiseconds[at] > (slowest[SLOWEST - 1]?.centiseconds ?? 0)) {
        slowest.push({ test: results.tests[test], cell: name, centiseconds: centiseconds[at] });
        slowest.sort((a, b) => b.centiseconds - a.centiseconds).splice(SLOWEST);
      }
    }
    byCell[name] = matching;
  }

  const lostAnywhere = (!kind || kind === "lost" ? results.lost : []).map((one) => {
    const bits = bitsIn(searchable(`${one.cell} ${one.reason}`));
    return { ...one, tests: one.tests.filter((test) => (testBits[test] | bits) === allBits) };
  });
  for (const one of kind ? lostAnywhere : []) byCell[one.cell] += one.tests.length;
  const lost = lostAnywhere.filter((one) => one.tests.length && (!cell || one.cell === cell));

  const counted = results.notes.map((note, at) => ({ ...note, total: byNote[at] })).filter((note) => note.total);
  const countWhere = (holds) => sum(counted.filter(holds).map((note) => note.total));
  const byRule = new Map();
  for (const { rule, total } of counted) if (rule) byRule.set(rule.source, (byRule.get(rule.source) ?? 0) + total);
  const cells = results.cells.filter(({ name }) => !cell || name === cell);
  return { cells, matchedTests, counted, countWhere, byCell, byListing, byRule, lost, slowest, files: files.filter((file) => file.total) };
}

// The numbers of the matched tests. Those whose names end with a word come first.
function rankedTests(results, { matchedTests }, words) {
  const [exact, others] = [[], []];
  matchedTests.forEach((matched, test) => {
    if (matched) (words.some((word) => results.searchableTests()[test].endsWith(word)) ? exact : others).push(test);
  });
  return exact.concat(others);
}

// For each of some tests: its notes, each with the names of the cells that have it.
function notesOf(results, { cells }, tests) {
  const found = new Map(tests.map((test) => [test, new Map()]));
  for (const cell of cells) {
    cell.tests.forEach((test, at) => {
      const [own, note] = [found.get(test), results.notes[cell.notes[at]]];
      own?.set(note, [...(own.get(note) ?? []), cell.name]);
    });
  }
  return found;
}
