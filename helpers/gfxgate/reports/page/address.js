// A page's whole state lives in its address, as in #q=softmax&kind=new. Each page names the
// parts in STATE, and has a function `show` that makes the page agree with them.

function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const single = STATE.map((name) => [name, parameters.get(name) ?? ""]);
  return { ...Object.fromEntries(single), open: parameters.getAll("open") };
}

// The part of an address from "#" on, or nothing for the default state.
function addressOf({ open = [], ...single }) {
  const pairs = [...Object.entries(single), ...open.map((key) => ["open", key])];
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return text && `#${text}`;
}

function change(changes, { replace = false } = {}) {
  const address = addressOf({ ...readAddress(), ...changes });
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address || "#");
  show();
}

// One search is one step of the browser's history, however many keys it took.
function bindSearch(input, changesFor) {
  let typing = false;
  input.addEventListener("input", () => {
    change(changesFor(input.value), { replace: typing });
    typing = true;
  });
  input.addEventListener("change", () => (typing = false));
  addEventListener("popstate", () => (typing = false));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    input.focus();
  });
}
