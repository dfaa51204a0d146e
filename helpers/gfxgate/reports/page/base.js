const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const number = ((format) => (value) => format.format(value))(new Intl.NumberFormat("en-US"));
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function groupBy(values, keyOf) {
  const groups = new Map();
  for (const value of values) groups.get(keyOf(value))?.push(value) ?? groups.set(keyOf(value), [value]);
  return [...groups.values()];
}

// With dots for "::" and slashes for "\", PyTorch's and Windows' spellings of a test find it too.
const searchable = (text) => text.toLowerCase().replaceAll("::", ".").replaceAll("\\", "/");

function wordsOf(query) {
  const words = searchable(query).split(/\s+/).filter(Boolean);
  return words.map((word) => word.replace(/^(?:.*\/)?test\/(?=.*\.py)/, ""));
}

function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  const pair = (large, unit, small) => `${Math.floor(large)}${unit}${String(Math.floor(small)).padStart(2, "0")}`;
  return whole < 3600 ? `${pair(whole / 60, "m", whole % 60)}s` : `${pair(whole / 3600, "h", (whole / 60) % 60)}m`;
}

// Strings among the children become text, never markup.
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}
const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const badge = (word, text = word) => element("span", { class: `badge ${word}` }, text);
const chips = (parts) => element("span", { class: "chips" }, ...parts.flatMap((part) => [" ", element("span", {}, part)]));
const link = (href, text) => (href ? element("a", { href }, text) : text);

// Nothing may scroll to beneath the sticky bar, whose height changes as its controls wrap.
function keepClearOfTheBar() {
  const bar = document.querySelector("nav");
  const measure = () => (document.documentElement.style.scrollPaddingTop = getComputedStyle(bar).position === "sticky" ? `${bar.offsetHeight + 8}px` : "");
  measure();
  new ResizeObserver(measure).observe(bar);
}

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  try {
    localStorage.setItem("gfxgate-theme", style.colorScheme);
  } catch {} // A sandboxed page has no storage.
});

// navigator.clipboard is missing on plain HTTP, which is how many CI servers serve their files.
document.addEventListener("click", ({ target }) => {
  if (!target.matches(".copy")) return;
  getSelection().selectAllChildren(target.parentElement.querySelector(".command"));
  target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});
