// What a search means: which cards it names, which cells are in view, and which words are left
// for the names and messages of tests. `site` is reports/history/data.py's Site.

const site = JSON.parse(byId("data").textContent);
const SYSTEMS = ["linux", "windows"];
const cards = site.cards.map((card) => ({
  ...card,
  text: searchable(`amd ${card.name} ${card.target} ${card.family}`),
  models: [card.target, searchable(card.name).split(" ").at(-1)],
}));
const textOfCell = (cell) => searchable(`${cell.name} pytorch rocm`);
const isAboutCells = (word) => SYSTEMS.includes(word) || site.cells.some((cell) => textOfCell(cell).includes(word));

const partsOfCells = new Set([...SYSTEMS, ...site.cells.flatMap((cell) => cell.name.toLowerCase().split(/-(?:py)?/))]);
const looksLikeATest = (word) => /_|^test|\.py\b/.test(word);

// Each line of the lists, as its cell's name and its text.
const listed = [
  ...site.breaks.flatMap((one) => one.tests.map((test) => [one.cell, `${test.name} ${test.message}`])),
  ...site.flaky.flatMap((test) => test.cells.map((one) => [one.cell, test.name])),
  ...site.slower.map((one) => [one.cell, one.name]),
  ...site.runners.map((one) => [one.cell, one.name]),
].map(([cell, text]) => [cell, searchable(text)]);

// Beside a model, a word counts only if it names a test or is a whole part of a cell's name. So of
// "Ryzen AI 9 HX 370 w/ Radeon 890M, Windows 11", only "890M" and "Windows" count.
function interpret(query) {
  const spaced = query.replace(/\brx-?(?=\d)/i, "rx ").replace(/(?<=\d)(?=xtx?\b|gre\b)|[,()]/gi, " ");
  const words = wordsOf(spaced);
  const ofModel = cards.filter((card) => words.some((word) => card.models.includes(word)));
  const fit = (card) => words.filter((word) => card.text.split(" ").includes(word)).length; // "Pro 5600M" is no "RX 5600M".
  const named = ofModel.filter((card) => fit(card) === Math.max(...ofModel.map(fit)));
  if (named.length) {
    const others = words.filter((word) => !named.some((card) => card.text.includes(word)));
    return { asked: named, words: others.filter((word) => partsOfCells.has(word.replace(/^py/, "")) || looksLikeATest(word)) };
  }
  const ofCards = words.filter((word) => !isAboutCells(word) && cards.some((card) => card.text.includes(word)));
  const asked = ofCards.length ? cards.filter((card) => ofCards.every((word) => card.text.includes(word))) : null;
  return { asked, words: words.filter((word) => !ofCards.includes(word)) };
}

// `asked` is null if the search is about no card.
function viewOf({ q, cell: chosen }) {
  const { asked, words } = interpret(q);
  const ofCells = words.filter(isAboutCells);
  const ofTests = words.filter((word) => !ofCells.includes(word));
  const matches = (text) => ofTests.every((word) => searchable(text).includes(word));
  const withTests = ofTests.length && new Set(listed.filter(([, text]) => matches(text)).map(([name]) => name));
  const cells = site.cells.filter(
    (cell) =>
      (!chosen || cell.name === chosen) &&
      (!asked || asked.some((card) => card.family === cell.family)) &&
      (!withTests || withTests.has(cell.name)) &&
      ofCells.every((word) => textOfCell(cell).includes(word)),
  );
  const names = new Set(cells.map((cell) => cell.name));
  return { asked, cells, matches, has: (name) => names.has(name), aboutTests: ofTests.length > 0, narrowed: Boolean(q.trim() || chosen) };
}
