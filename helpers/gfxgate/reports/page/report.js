const [search, kind, cell, shown] = ["search", "kind", "cell", "shown"].map((id) => document.getElementById(id));
const texts = new Map();

function textOf(item) {
  if (!texts.has(item)) {
    const title = item.closest(".group").querySelector(".title")?.textContent ?? "";
    texts.set(item, `${title} ${item.textContent}`.toLowerCase());
  }
  return texts.get(item);
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const filtering = Boolean(words.length || kind.value || cell.value);
  let total = 0;
  for (const group of document.querySelectorAll(".group")) {
    let left = 0;
    for (const item of group.querySelectorAll(".item")) {
      item.hidden = !(
        (!cell.value || item.dataset.cell === cell.value) &&
        (!kind.value || item.dataset.kind.split(" ").includes(kind.value)) &&
        words.every((word) => textOf(item).includes(word))
      );
      left += !item.hidden;
    }
    group.hidden = !left;
    if (filtering && left) group.open = true;
    total += left;
  }
  shown.textContent = filtering ? `${total} shown` : "";
}

for (const control of [search, kind, cell]) control.addEventListener("input", filter);
for (const button of document.querySelectorAll("button.cell")) {
  button.addEventListener("click", () => {
    cell.value = cell.value === button.value ? "" : button.value;
    filter();
  });
}
document.getElementById("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
