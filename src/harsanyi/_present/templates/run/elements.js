// Pieces of the page. Text only ever enters as text nodes and attribute values.

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value !== null && value !== undefined) node.setAttribute(key, value);
  }
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const own = text => el("bdi", {}, text);
const hint = (...children) => el("p", { class: "hint" }, children);
const tag = (text, kind = "") => [" ", el("span", { class: `tag ${kind}` }, text)];
const box = (id, heading, ...children) => el("section", { class: `box ${id}`, id }, el("h3", {}, heading), children);
const halves = (...children) => el("div", { class: "halves" }, children);
const signOf = effect => effect < 0 ? "down" : "up";
const nameOf = rank => own(variables[rank].name);
const withValue = (rank, value) => el("span", { class: "part" }, nameOf(rank), " = ", own(value));
const variableLink = rank => el("a", { href: address("variable", rank) }, nameOf(rank));

function cards(...figures) {
  const card = ([heading, figure, remark]) =>
    el("div", { class: "card" }, el("small", {}, heading), el("strong", {}, figure), el("small", {}, remark));
  return el("div", { class: "cards" }, figures.filter(Boolean).map(card));
}

function gated(parts, isOr = false) {
  const gate = () => el("span", { class: isOr ? "gate or" : "gate and" }, isOr ? "or" : "&");
  return [isOr && "any of: ", parts.map((part, place) => place ? [" ", gate(), " ", part] : part)];
}

function interactionLink(entry, describe = nameOf) {
  return el("a", { href: address("interaction", entry.id) }, gated(entry.members.map(describe)));
}

function rowLink(position) {
  const place = placeOfRow.get(position);
  if (place === undefined) return ["Row ", own(data.labels[position])];
  return el("a", { href: address("row", position) }, "Row ", own(rows.label[place]));
}

// A column has a heading, a class, and what its cell shows for one item.
const wordsColumn = (heading, show) => ({ heading, show, kind: "words" });
const numberColumn = (heading, show) => ({ heading, show, kind: "number" });

function meterColumn(items, size) {
  const most = largest(items.map(size)) || 1;
  return { kind: "meter", show: item => el("i", { style: `width: ${100 * size(item) / most}%` }) };
}

// Bars from zero, hatched for an OR, each with a line over its span if there is one.
function trackColumn(items, effect, span = () => []) {
  const [low, high] = extent([0, ...items.map(effect), ...items.flatMap(span)]);
  const at = value => 100 * (value - low) / (high - low);
  const between = (kind, a, b) =>
    el("i", { class: kind, style: `left: ${at(Math.min(a, b))}%; width: ${Math.abs(at(b) - at(a))}%` });
  const show = item => [
    el("i", { class: "axis", style: `left: ${at(0)}%` }),
    between(`bar ${signOf(effect(item))}${item.any ? " any" : ""}`, 0, effect(item)),
    span(item).length > 0 && between("span", ...span(item)),
  ];
  return { kind: "track", show };
}

function table(items, allColumns, noun) {
  const columns = allColumns.filter(Boolean);
  const head = ({ heading, kind }) => heading ? el("th", { class: kind }, heading) : el("td");
  const cell = (item, { heading, kind, show, isLabelled }) =>
    el("td", { class: kind, "data-label": kind === "number" || isLabelled ? heading : null }, show(item));
  const body = items.map(item => el("tr", {}, columns.map(column => cell(item, column))));
  const made = el("table", { class: "stack" }, el("thead", {}, el("tr", {}, columns.map(head))), el("tbody", {}, body));
  const whole = el("div", {}, made);
  if (noun) shorten(made, noun);
  return whole;
}

// A long table shows its first rows, with a button for the others and a box to search them.
function shorten(whole, noun, first = 12) {
  const lines = [...whole.tBodies[0].rows];
  if (lines.length <= first + 3) return;
  let isOpen = false;
  const filter = el("input", { type: "search", class: "filter interactive", placeholder: `Search ${grouped(lines.length)} ${noun}`, "aria-label": `Search the ${noun}`, input: update });
  const more = el("button", { class: "more interactive", click: () => { isOpen = !isOpen; update(); if (!isOpen) more.scrollIntoView({ block: "nearest" }); } });
  const cut = el("p", { class: "hint printed" }, `The first ${first} of ${grouped(lines.length)} ${noun}.`);
  const nothing = hint(`None of the ${noun} on this page matches.`);

  function update() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = lines.filter(line => words.every(word => line.cells[0].textContent.toLowerCase().includes(word)));
    const shown = new Set(isOpen ? found : found.slice(0, first));
    lines.forEach(line => { line.hidden = !shown.has(line); });
    more.textContent = isOpen ? "Show fewer" : `Show all ${grouped(found.length)} ${noun}`;
    more.hidden = found.length <= first;
    cut.hidden = isOpen || found.length < lines.length;
    nothing.hidden = found.length > 0;
  }

  if (lines.length > 2 * first) whole.before(filter);
  whole.after(more, cut, nothing);
  update();
}

// The rows in which a variable or an interaction matters most.
function mostBox(most, heading, values) {
  const signed = effectFormat(most.map(row => row.effect));
  const columns = [
    wordsColumn("row", row => rowLink(row.position)),
    { ...wordsColumn("value", values), isLabelled: true },
    numberColumn(heading, row => el("b", { class: signOf(row.effect) }, signed(row.effect))),
  ];
  return most.length > 0 && box("most", "Rows where it matters most", table(most, columns));
}

function interactionsTable(entries, heading, describe) {
  const size = sizeFormat(entries.map(entry => entry.strength));
  return table(entries, [
    wordsColumn(heading, describe),
    numberColumn("strength", entry => size(entry.strength)),
    meterColumn(entries, entry => entry.strength),
    "se" in entries[0] && numberColumn("error", entry => size(entry.se)),
    numberColumn("H²", entry => shareText(entry.h2)),
  ], `${heading}s`);
}
