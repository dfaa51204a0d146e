// The first section: the good wheels of the cells in view.

const MOST_WHEELS_UNASKED = 6;
const MOST_CARDS_NAMED = 4;
const wheels = all(".wheel");

// The one target of a family that the search means, if it means only one.
function targetIn(family, asked) {
  const targets = new Set(asked?.filter((card) => card.family === family).map((card) => card.target));
  return targets.size === 1 ? [...targets][0] : "";
}

function answerFor({ asked, cells, aboutTests, narrowed }, query) {
  if (!narrowed) return site.cells.length ? "Type or choose your card, for its newest good wheel and the line that installs it." : "";
  const targets = [...new Set(asked?.map((card) => card.target))];
  const describe = (target) => {
    const names = asked.filter((card) => card.target === target && card.name).map((card) => card.name);
    return names.length ? `${names.join(", ")}: ${target}.` : "";
  };
  const isChoice = byId("cards").childElementCount > 0;
  const named = isChoice ? "Choose your card, since its target decides the install line." : targets.length <= MOST_CARDS_NAMED ? targets.map(describe).join(" ") : "";
  if (cells.length) return aboutTests ? `The tests that match are listed below, in ${count(cells.length, "cell")}.` : named;
  const families = [...new Set(asked?.map((card) => card.family))];
  if (families.length && !site.cells.some((cell) => families.includes(cell.family))) return `${named} No wheel has been tested here on ${families.join(" or ")}.`;
  return `${named} No card, cell or listed test matches "${query}". Try the model's number alone, or the target that "gfxgate check" prints, such as gfx1100.`;
}

// At first there is a button for each family that has runs. A family of several targets then
// offers its cards, since each target has its own answer.
function drawCards({ asked, cells, aboutTests, narrowed }) {
  const button = (value, ...label) => element("button", { type: "button", value }, ...label);
  const namesOf = (own) => own.map((card) => card.name).filter(Boolean);
  const model = (name) => name.replace(/^(?:Radeon|Instinct) /, "");
  const ofFamily = (own) => {
    const [first, ...others] = namesOf(own);
    return button(own[0].family, element("b", {}, own[0].family), element("small", {}, [first, ...others.map(model)].join(", ")));
  };
  const families = groupBy((asked ?? cards).filter((card) => cells.some((cell) => cell.family === card.family)), (card) => card.family);
  const undecided = !aboutTests && families.length === 1 && !targetIn(families[0][0].family, families[0]);
  const names = undecided ? namesOf(families[0]).sort((a, b) => model(a).localeCompare(model(b))) : [];
  byId("cards").replaceChildren(...(narrowed ? names.map((name) => button(name, model(name))) : families.map(ofFamily)));
}

// A multi-arch wheel has a device package for each target, and the card needs its own.
function drawInstallLine(command, target) {
  command.dataset.tested ??= command.textContent;
  command.textContent = target ? command.dataset.tested.replaceAll(/\[device-[^\]]*\]/g, `[device-${target}]`) : command.dataset.tested;
}

function drawWheels(view, state) {
  drawCards(view);
  const inView = new Set(view.cells.map((cell) => cell.wheel));
  for (const wheel of wheels) {
    const { wheel: name, family, target, tested } = wheel.dataset;
    const wanted = targetIn(family, view.asked);
    const hasOwn = wheels.some((other) => other.dataset.wheel === name && other.dataset.target === wanted);
    wheel.hidden = !inView.has(name) || target !== (hasOwn ? wanted : "");
    const notice = wheel.querySelector(".untested");
    if (!notice) continue;
    drawInstallLine(wheel.querySelector(".command"), wanted);
    notice.hidden = !wanted || !tested || tested.split(" ").includes(wanted);
    notice.textContent = `It was tested on ${tested.replaceAll(" ", " and ")}, and not on your card's ${wanted}.`;
  }
  const shown = wheels.filter((wheel) => !wheel.hidden);
  const list = byId("wheels");
  list.hidden = !shown.length;
  list.open = !view.aboutTests && (view.narrowed || shown.length <= MOST_WHEELS_UNASKED);
  list.firstElementChild.textContent = `The newest good wheels (${number(shown.length)})`;
  byId("answer").textContent = answerFor(view, state.q || state.cell).trim();
}
