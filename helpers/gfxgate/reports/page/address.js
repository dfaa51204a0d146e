// The search, the filters and the open rows live in the address: #q=…&kind=…&cell=…&open=…

function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [q, kind, cell] = ["q", "kind", "cell"].map((name) => parameters.get(name) ?? "");
  return { q, kind, cell, open: parameters.getAll("open") };
}

function writeAddress({ q, kind, cell, open }, { replace = false } = {}) {
  const pairs = [...Object.entries({ q, kind, cell }), ...open.map((key) => ["open", key])];
  const address = `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
  if (address !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", address);
}
