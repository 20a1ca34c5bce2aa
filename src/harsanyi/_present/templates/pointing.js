// Pointing: a concept's path lights up in the graph. Where that is off screen, a lens shows it.
const lens = byId("lens");
const panel = document.querySelector(".panel");
let pointed = null;

function inSight(element) {
  const box = element.getBoundingClientRect();
  return box.top >= panel.getBoundingClientRect().bottom && box.bottom <= innerHeight;
}

function partlyInSight(element) {
  const box = element.getBoundingClientRect();
  return box.bottom > panel.getBoundingClientRect().bottom && box.top < innerHeight;
}

// A copy of the lit nodes and edges, moved close together.
function gathered(graph) {
  const copy = graph.cloneNode(false);
  const pitch = Number(graph.dataset.pitch);
  const edges = all(".edge.lit[data-from]", graph).map((edge) => edge.cloneNode(true));
  const nodes = all(".node.lit", graph).map((node) => {
    const { e: x, f: y } = node.transform.baseVal.consolidate().matrix;
    return { id: node.dataset.node, x, y, element: node.cloneNode(true) };
  });
  const at = new Map();
  let height = 0;
  for (const node of nodes.sort((a, b) => a.x - b.x || a.y - b.y)) {
    const inputs = edges.filter((edge) => edge.dataset.node === node.id).map((edge) => at.get(edge.dataset.from).y);
    if (!inputs.length) height += pitch;
    node.y = inputs.length ? (Math.min(...inputs) + Math.max(...inputs)) / 2 : height - pitch / 2;
    node.element.setAttribute("transform", `translate(${node.x} ${node.y})`);
    at.set(node.id, node);
  }
  for (const edge of edges) {
    const [from, to] = [at.get(edge.dataset.from), at.get(edge.dataset.node)];
    edge.setAttribute("d", `M${from.x} ${from.y}L${to.x} ${to.y}`);
  }
  copy.append(...edges, ...nodes.map((node) => node.element));
  copy.setAttribute("height", height);
  copy.setAttribute("viewBox", `0 0 ${0.9 * graph.viewBox.baseVal.width} ${height}`);
  copy.setAttribute("width", 0.9 * graph.viewBox.baseVal.width);
  return copy;
}

function placeLens() {
  const graph = all("#graph .graph").find((each) => each.getBoundingClientRect().width);
  lens.hidden = !pointed || !partlyInSight(pointed) || all(".node.lit", graph).every(inSight);
  lens.replaceChildren(...(lens.hidden ? [] : [gathered(graph)]));
  if (lens.hidden) return;
  const { top, bottom } = pointed.getBoundingClientRect();
  lens.classList.toggle("above", top + bottom > innerHeight);
}

function point(concept) {
  const path = new Set(concept ? ids(concept.dataset.path) : []);
  for (const element of all("[data-node]")) {
    element.classList.toggle("lit", path.has(Number(element.dataset.node)));
  }
  for (const graph of all(".graph")) graph.classList.toggle("focus", path.size > 0);
  pointed = concept;
  placeLens();
}

for (const concept of all("[data-path]")) {
  for (const on of ["mouseenter", "focus"]) concept.addEventListener(on, () => point(concept));
  for (const off of ["mouseleave", "blur"]) concept.addEventListener(off, () => pointed === concept && point(null));
}
addEventListener("scroll", () => pointed && placeLens(), { passive: true });
addEventListener("keydown", (event) => event.key === "Escape" && point(null));
