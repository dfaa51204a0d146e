// Every result of the report, as reports/index.py packs them.

const MOST_WORDS = 30; // Each word of a search is a bit of one integer.
const SLOWEST = 25;

// With dots for "::", a search for PyTorch's spelling `TestNN.test_x` finds the test too.
const searchable = (text) => text.toLowerCase().replaceAll("::", ".");

const textOfNote = ({ outcome, reason, rule }) => searchable([outcome, reason, rule?.source, rule?.reason, rule?.issue].join(" "));

function wordsOf(query) {
  const words = searchable(query).split(/\s+/).filter(Boolean).slice(0, MOST_WORDS);
  return words.map((word) => word.replace(/^(?:.*\/)?test\/(?=.*\.py)/, ""));
}

async function loadResults(cellNames) {
  const text = atob(document.getElementById("index").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const packed = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();

  const tests = packed.tests.split("\n");
  const notes = packed.notes.map(([outcome, kind, reason, number]) => ({ outcome, kind, reason, rule: packed.rules[number] }));
  const cells = packed.cells.map(([steps, notes, centiseconds], number) => {
    for (let at = 1; at < steps.length; at++) steps[at] += steps[at - 1];
    return { name: cellNames[number], tests: steps, notes, centiseconds };
  });
  let forSearch;
  const searchableTests = () => (forSearch ??= searchable(packed.tests).split("\n"));
  return { tests, searchableTests, notes, cells, ...filesOf(tests) };
}

// The names of the files, each with its variant, and the number of each test's file.
function filesOf(tests) {
  const numbers = new Map();
  const fileOf = new Uint32Array(tests.length);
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
  });
  return { files: [...numbers.keys()], fileOf };
}

// The results that match a filter, and their totals. `alsoMatching` has, by cell, the positions of
// those whose tracebacks or output hold the words.
function select(results, { words, kind, cell }, alsoMatching) {
  const bitsIn = (text) => words.reduce((bits, word, at) => bits | (text.includes(word) << at), 0);
  const allBits = (1 << words.length) - 1;
  const testBits = words.length ? results.searchableTests().map(bitsIn) : new Int32Array(results.tests.length);
  const noteBits = results.notes.map((note) => words.length && bitsIn(textOfNote(note)));
  const ofKind = results.notes.map((note) => !kind || note.outcome === kind || note.kind === kind);

  const byNote = new Uint32Array(results.notes.length);
  const matchedTests = new Uint8Array(results.tests.length);
  const files = results.files.map((name) => ({ name, counts: {}, total: 0, centiseconds: 0 }));
  const slowest = [];
  const cells = results.cells.filter(({ name }) => !cell || name === cell);
  for (const { name, tests, notes, centiseconds } of cells) {
    const cellBits = bitsIn(name.toLowerCase());
    const also = alsoMatching.get(name);
    for (let at = 0; at < tests.length; at++) {
      const test = tests[at];
      const note = notes[at];
      if (!ofKind[note] || ((testBits[test] | noteBits[note] | cellBits) !== allBits && !also?.has(at))) continue;
      byNote[note]++;
      matchedTests[test] = 1;
      const file = files[results.fileOf[test]];
      const outcome = results.notes[note].outcome;
      file.counts[outcome] = (file.counts[outcome] ?? 0) + 1;
      file.total++;
      file.centiseconds += centiseconds[at];
      if (centiseconds[at] > (slowest[SLOWEST - 1]?.centiseconds ?? 0)) {
        slowest.push({ test: results.tests[test], cell: name, centiseconds: centiseconds[at] });
        slowest.sort((a, b) => b.centiseconds - a.centiseconds).splice(SLOWEST);
      }
    }
  }

  const countWhere = (holds) => results.notes.reduce((sum, note, at) => sum + (holds(note) ? byNote[at] : 0), 0);
  const byRule = new Map();
  results.notes.forEach(({ rule }, at) => rule && byRule.set(rule.source, (byRule.get(rule.source) ?? 0) + byNote[at]));
  return { cells, matchedTests, countWhere, byRule, slowest, files: files.filter((file) => file.total) };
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
