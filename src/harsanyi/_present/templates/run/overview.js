// What scripts add to the overview: its charts, shorter tables, and a way to any row.

const SWARMS = 60;  // variables

function drawAdditivity(figure) {
  const dots = rows.dots.map(place => ({
    place, x: rows.prediction[place] - rows.joint[place], y: rows.prediction[place], colour: `var(--${signOf(rows.joint[place])})`,
  }));
  const line = extent(dots.flatMap(dot => [dot.x, dot.y])).map(end => [end, end]);
  figure.prepend(scatter({ dots, line, height: 250, ofLevels: true, titles: { x: "from own effects alone", y: data.levelTitle } }));
  figure.hidden = false;
}

function drawChange(figure) {
  const dots = rows.dots.map(place => ({
    place, x: rows.old[place], y: rows.old[place] + rows.prediction[place], colour: `var(--${signOf(rows.prediction[place])})`,
  }));
  const line = extent(dots.flatMap(dot => [dot.x, dot.y])).map(end => [end, end]);
  figure.prepend(scatter({ dots, line, height: 250, ofLevels: true, titles: { x: `old model: ${data.scale}`, y: `new model: ${data.scale}` } }));
  figure.hidden = false;
}

function drawSwarms(whole) {
  const range = extent([0, ...rows.variables.flatMap(({ shapley }) => extentOfDots(shapley))]);
  [...whole.querySelectorAll("td.swarm")].slice(0, SWARMS).forEach((cell, rank) => cell.append(swarm(rank, range)));
  const ruler = () => chart(18, "The scale of the Shapley values", width => xTicks(scale(range, 0, width, 70, effectTicks), 13));
  whole.querySelector("th.swarm").append(ruler());
  whole.after(el("div", { class: "ruler" }, ruler()), el(
    "div", { class: "legend" },
    el("span", {}, `Dots are the Shapley values of ${counted(rows.dots.length, "row")}.`),
    rampLegend("The variable's value:"), legendEntry(NEUTRAL, "a category, or missing"),
  ));
}

function extentOfDots(column) {
  const values = rows.dots.map(place => column[place]);
  return [Math.min(0, ...values), Math.max(0, ...values)];
}

function drawPairs(figure) {
  const pairs = interactions.filter(({ members }) => members.length === 2 && Math.max(...members) < data.mapped);
  const ranks = [...new Set(pairs.flatMap(pair => pair.members))].sort((a, b) => a - b);
  if (ranks.length < 3) return figure.remove();
  const names = ranks.map(rank => variables[rank].name);

  function cell(i, j) {
    const pair = j <= i && pairs.find(({ members }) => members.includes(ranks[i + 1]) && members.includes(ranks[j]));
    return pair && { value: pair.strength, href: address("interaction", pair.id), description: `${names[j]} & ${names[i + 1]}: ${size(pair.strength)}` };
  }

  const caption = `The strength of each pair${variables.length > data.mapped ? ` among the first ${data.mapped} variables` : ""}`;
  filled(figure, {}, heatMap({ down: names.slice(1), across: names.slice(0, -1), cell, caption, format: sizeFormat, colour: () => "var(--accent)" }));
  figure.hidden = false;
}

function enableFinder(form) {
  const { row, by } = form.elements, message = form.querySelector("output");
  by.hidden = rows.label.every((label, place) => label === String(rows.position[place]));
  form.hidden = false;
  form.addEventListener("submit", event => {
    event.preventDefault();
    const wanted = row.value.trim(), byPosition = by.hidden || by.value === "position";
    const spellings = [wanted, ungrouped(wanted)];
    const found = rows.position.filter((position, place) => spellings.includes(byPosition ? String(position) : rows.label[place].trim()));
    message.replaceChildren();
    if (found.length === 1) location.hash = address("row", found[0]);
    else filled(message, {}, [found.length ? severalRows(found) : noRow(ungrouped(wanted), byPosition)]);
  });
}

const ungrouped = text => /^\d{1,3}([,.'\s]\d{3})+$/.test(text) ? text.replace(/\D/g, "") : text;

function severalRows(positions) {
  const links = positions.slice(0, 20).map(position => [" ", el("a", { href: address("row", position) }, String(position))]);
  return [`${counted(positions.length, "row")} here have that label. Their positions start with`, links];
}

function noRow(wanted, byPosition) {
  if (byPosition && Object.hasOwn(data.failures, wanted)) return `That row failed with ${data.failures[wanted]}`;
  if (rows.position.length === data.total) return ["No explained row goes by “", own(wanted), "”."];
  const sample = `${grouped(rows.position.length)} of ${counted(data.total, "row")}`;
  return [`This page holds ${sample}, and “`, own(wanted), "” is not among them."];
}

const parts = { ".additivity": drawAdditivity, ".change": drawChange, ".variables table": drawSwarms, ".pairs": drawPairs, ".finder": enableFinder };
for (const [selector, build] of Object.entries(parts)) roots.forEach(root => root.querySelectorAll(selector).forEach(node => build(node)));
roots.forEach(root => root.querySelectorAll("table.paged").forEach(whole => shorten(whole, whole.dataset.noun)));

// What a printed page shows in full.
const leading = [
  ...variables.slice(0, data.printed).flatMap((variable, rank) => variable.importance > 0 ? [address("variable", rank)] : []),
  ...interactions.filter(entry => entry.cells).slice(0, data.printed / 2).map(entry => address("interaction", entry.id)),
];
