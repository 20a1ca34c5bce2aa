// Heat maps, as tables.

// `cell(down, across)` gives nothing, or a value with its description and perhaps a link.
function heatMap({ down, across, cell, caption, format, colour }) {
  const cells = down.map((_, i) => across.map((_, j) => cell(i, j)));
  const values = cells.flat().filter(Boolean).map(({ value }) => value);
  const [top, text] = [largest(values) || 1, format(values, 2)];
  const reading = el("output", { class: "hint reading" });
  const heading = (label, scope) => el("th", { scope, title: label }, own(label));

  function drawn(found) {
    if (!found) return el("td");
    const { value, description, href } = found, depth = Math.abs(value) / top;
    const style = `background: color-mix(in srgb, ${colour(value)} ${100 * depth}%, #f4f5f8); color: ${depth > 0.75 ? "#fff" : "#000"}`;
    const number = el("span", {}, text(value));
    const read = () => { reading.textContent = description; };
    return el("td", { style, title: description, pointerenter: read, focusin: read }, href ? el("a", { href, "aria-label": description }, number) : number);
  }

  const map = el(
    "table", { class: "map" },
    el("caption", {}, caption),
    el("thead", {}, el("tr", {}, el("td"), across.map(label => heading(label, "col")))),
    el("tbody", {}, cells.map((line, i) => el("tr", {}, heading(down[i], "row"), line.map(drawn)))),
  );
  // Turning the headings changes the map's height, so its width is read from an empty neighbour.
  const ruler = onResize(el("div"), width => {
    const room = 0.78 * width / across.length - 1, letters = largest(values.map(value => text(value).length));
    map.classList.toggle("turned", 7 * largest(across.map(label => label.length)) > room);
    map.classList.toggle("bare", 5.6 * letters > room);
    map.classList.toggle("tight", 7.6 * letters > room);
    reading.textContent ||= map.matches(".bare") ? "Point at a cell for its number." : "";
  });
  return [ruler, map, reading];
}

// A pair's mean dividend by the values of both variables, the variable `first` down the side.
function jointEffect(entry, first = entry.members[0]) {
  const sides = entry.members[0] === first ? [0, 1] : [1, 0];
  const [down, across] = sides.map(side => variables[entry.members[side]]);
  const { groups, effect, rows: counts } = entry.cells, signed = signedFormat(effect);
  const places = new Map(effect.map((_, place) => [sides.map(side => groups[side][place]).join(), place]));

  function cell(i, j) {
    const place = places.get([i, j].join());
    if (place === undefined) return null;
    const values = `${down.name} = ${down.groups[i]}, ${across.name} = ${across.groups[j]}`;
    return { value: effect[place], description: `${values}: ${signed(effect[place])} in ${counted(counts[place], "row")}` };
  }

  const map = heatMap({
    down: down.groups, across: across.groups, cell, format: signedFormat, colour: value => `var(--${signOf(value)})`,
    caption: [el("b", {}, own(down.name)), " down, ", el("b", {}, own(across.name)), " across"],
  });
  const runs = variable => variable.numeric && variable.groups.length > 2 ? variable.groups.length : 0;
  const byGroup = runs(across) > runs(down)
    ? groupLines(across, down, (x, group) => cell(group, x))
    : runs(down) > 0 && groupLines(down, across, cell);
  return [
    hint(
      "The pair's mean dividend, which ", el("b", { class: "up" }, "raises"), " or ", el("b", { class: "down" }, "lowers"),
      " the output on top of both own effects. No row falls in a blank cell.",
    ),
    halves(el("figure", {}, map), byGroup),
  ];
}

function groupLines(along, by, cell) {
  const shade = place => {
    const at = (RAMP.length - 1) * place / Math.max(by.groups.length - 1, 1), below = Math.floor(at);
    return `color-mix(in srgb, ${RAMP[Math.ceil(at)]} ${100 * (at - below)}%, ${RAMP[below]})`;
  };
  const series = by.groups.map((label, group) => ({
    label, colour: by.numeric ? shade(group) : DISTINCT[group % DISTINCT.length],
    effects: along.groups.map((_, x) => cell(x, group)?.value),
  }));
  return el(
    "figure", {},
    lines({ labels: along.groups, series, titles: { x: along.name, y: "mean dividend" } }),
    el("div", { class: "legend" }, el("b", {}, own(by.name)), series.map(({ colour, label }) => legendEntry(colour, own(label)))),
  );
}
