"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const ids = (text) => text.split(" ").map(Number);
const table = data.table && new DataView(Uint8Array.from(atob(data.table), (c) => c.charCodeAt(0)).buffer);
const masked = new Set();

function modelOutput() {
  const gone = [...masked].sort((a, b) => a - b);
  if (!table) return data.known[gone.join(" ")];
  const index = gone.reduce((rest, position) => rest - 2 ** position, 2 ** data.n - 1);
  return data.base + table.getFloat32(4 * index, true);
}

function summaryOutput() {
  const active = data.concepts.filter(([members]) => !members.some((i) => masked.has(i)));
  return active.reduce((sum, [, effect]) => sum + effect, data.base);
}

function spell(value) {
  if (value === undefined) return "not stored for this mask";
  const digits = { minimumFractionDigits: data.places, maximumFractionDigits: data.places };
  const number = data.places === null ? value.toExponential(2) : value.toLocaleString("en", digits);
  if (!data.logOdds) return number;
  const share = 100 / (1 + Math.exp(-value));
  const percent = share > 99.9 ? "> 99.9" : share < 0.1 ? "< 0.1" : share.toFixed(1);
  return `${number} (probability ${percent}%)`;
}

function update() {
  for (const element of all("[data-needs]")) {
    const off = ids(element.dataset.needs).some((i) => masked.has(i));
    element.classList.toggle("off", off);
    if (element.matches("button, .patch")) element.setAttribute("aria-pressed", off);
  }
  document.getElementById("summary-output").textContent = spell(summaryOutput());
  document.getElementById("model-output").textContent = spell(modelOutput());
  document.getElementById("reset").disabled = !masked.size;
}

function light(path) {
  for (const element of all("[data-node]")) {
    element.classList.toggle("lit", path.includes(Number(element.dataset.node)));
  }
  for (const graph of all(".graph")) graph.classList.toggle("focus", path.length > 0);
}

for (const element of all("[data-variable]")) {
  const toggle = () => {
    const position = Number(element.dataset.variable);
    if (!masked.delete(position)) masked.add(position);
    update();
  };
  element.addEventListener("click", toggle);
  if (element.matches(".patch")) element.addEventListener("keydown", (e) => e.key === "Enter" && toggle());
}
for (const element of all("[data-path]")) {
  for (const on of ["mouseenter", "focus"]) element.addEventListener(on, () => light(ids(element.dataset.path)));
  for (const off of ["mouseleave", "blur"]) element.addEventListener(off, () => light([]));
}
document.getElementById("reset").addEventListener("click", () => {
  masked.clear();
  update();
});
document.body.classList.add("live");
