// The first section: the good wheels of the cells in view.

const MOST_WHEELS_UNASKED = 6;
const MOST_CARDS_NAMED = 4;
const wheels = all(".wheel");

// The one target of a family that the search means, if it means only one.
function targetIn(family, asked) {
  const targets = new Set(asked?.filter((card) => card.family === family).map((card) => card.target));
  return targets.size === 1 ? [...targets][0] : "";
}

function answerFor({ asked, cells, aboutTests, narrowed }, query, shown) {
  if (!narrowed) return site.cells.length ? "Type your card's name above for its newest good wheel and the line that installs it." : "";
  const targets = [...new Set(asked?.map((card) => card.target))];
  const describe = (target) => {
    const names = asked.filter((card) => card.target === target && card.name).map((card) => card.name);
    return names.length ? `${names.join(", ")}: ${target}.` : "";
  };
  const named = targets.length <= MOST_CARDS_NAMED ? targets.map(describe).join(" ") : "";
  if (cells.length) return aboutTests ? `The tests that match are listed below, in ${count(cells.length, "cell")}.` : `${named} ${count(shown, "wheel")} to choose from.`;
  const families = [...new Set(asked?.map((card) => card.family))];
  if (families.length && !site.cells.some((cell) => families.includes(cell.family))) return `${named} No wheel has been tested here on ${families.join(" or ")}.`;
  return `${named} No card, cell or listed test matches "${query}". Try the model's number alone, or the target that "gfxgate check" prints, such as gfx1100.`;
}

function drawWheels(view, state) {
  const inView = new Set(view.cells.map((cell) => cell.wheel));
  for (const wheel of wheels) {
    const { wheel: name, family, target, tested } = wheel.dataset;
    const wanted = targetIn(family, view.asked);
    const hasOwn = wheels.some((other) => other.dataset.wheel === name && other.dataset.target === wanted);
    wheel.hidden = !inView.has(name) || target !== (hasOwn ? wanted : "");
    const notice = wheel.querySelector(".untested");
    if (!notice) continue;
    notice.hidden = !wanted || !tested || tested.split(" ").includes(wanted);
    notice.textContent = `It was tested on ${tested.replaceAll(" ", " and ")}, and not on your card's ${wanted}.`;
  }
  const shown = wheels.filter((wheel) => !wheel.hidden);
  const list = byId("wheels");
  list.hidden = !shown.length;
  list.open = !view.aboutTests && (view.narrowed || shown.length <= MOST_WHEELS_UNASKED);
  list.firstElementChild.textContent = `The newest good wheels (${number(shown.length)})`;
  byId("answer").textContent = answerFor(view, state.q || state.cell, shown.length).trim();
}
