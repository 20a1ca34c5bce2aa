"use strict";
// Masking: which concepts are on, and what they and the model give.
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const ids = (text) => text.split(" ").map(Number);
const data = JSON.parse(byId("data").textContent);
const table = data.table && new DataView(Uint8Array.from(atob(data.table), (c) => c.charCodeAt(0)).buffer);
const masked = new Set();
const isMasked = (position) => masked.has(position);
const isOff = (members, isOr) => (isOr ? members.every(isMasked) : members.some(isMasked));

function summaryOutput() {
  const active = data.concepts.filter(([members, isOr]) => !isOff(members, isOr));
  const [counted, byCount] = data.remainder ?? [[], [0]];
  const rest = byCount[counted.filter((position) => !isMasked(position)).length];
  return active.reduce((sum, [, , effect]) => sum + effect, data.base + rest);
}

function modelOutput() {
  const gone = [...masked].sort((a, b) => a - b);
  const key = gone.join(" ");
  if (key in data.known) return { value: data.known[key] };
  if (table) {
    const index = gone.reduce((rest, position) => rest - 2 ** position, 2 ** data.n - 1);
    return { value: data.base + table.getFloat32(4 * index, true) };
  }
  if (gone.length === 1 && data.withoutEach) return { value: data.withoutEach[gone[0]], estimated: data.estimated };
  if (!data.function) return {};
  const active = data.function.filter(([, present, absent]) => !present.some(isMasked) && absent.every(isMasked));
  return { value: active.reduce((sum, [weight]) => sum + weight, 0), estimated: data.estimated };
}

function spell(value) {
  const digits = { minimumFractionDigits: data.places, maximumFractionDigits: data.places, signDisplay: "negative" };
  const number = data.places === null ? value.toExponential(2) : value.toLocaleString("en", digits);
  if (data.link === "log") {
    const amount = Math.exp(value);
    const shown = amount >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
    return [number, `${amount.toLocaleString("en", shown)} ${data.quantity}`];
  }
  if (data.link === "ratio") {
    return [number, Math.expm1(value).toLocaleString("en", { style: "percent", signDisplay: "always" })];
  }
  if (data.link !== "logit") return [number, ""];
  const share = 100 / (1 + Math.exp(-value));
  const percent = share > 99.9 ? "> 99.9" : share < 0.1 ? "< 0.1" : share.toFixed(1);
  return [number, `probability ${percent}%`];
}

function write(id, [number, remark]) {
  byId(id).firstChild.textContent = `${number} `;
  byId(id).lastChild.textContent = remark;
}

function update() {
  const off = new Set();
  for (const element of all("[data-needs]")) {
    const gone = isOff(ids(element.dataset.needs), "any" in element.dataset);
    element.classList.toggle("off", gone);
    if (gone) off.add(element.dataset.node);
    if (element.matches("button, [role=button]")) element.setAttribute("aria-pressed", gone);
  }
  for (const edge of all(".edge")) {
    edge.classList.toggle("off", off.has(edge.dataset.node) || off.has(edge.dataset.from));
  }
  const { value, estimated } = modelOutput();
  const missing = ["?", data.estimated ? "not measured" : "not in this page"];
  write("summary-output", spell(summaryOutput()));
  write("model-output", value === undefined ? missing : spell(value));
  byId("model-source").textContent = estimated ? "Model, estimated" : "The model gives";
  byId("reset").disabled = !masked.size;
}

for (const element of all("[data-variable]")) {
  const toggle = () => {
    const position = Number(element.dataset.variable);
    if (!masked.delete(position)) masked.add(position);
    update();
  };
  element.addEventListener("click", toggle);
  if (!element.matches("[role=button]")) continue;
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault(); // or Space scrolls the page
    if (!event.repeat) toggle();
  });
}
byId("reset").addEventListener("click", () => {
  masked.clear();
  update();
});
document.body.classList.add("live");
update();

