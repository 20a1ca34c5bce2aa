// Heat maps, as tables, and the two views of a pair.

const LINES = 7;  // groups that get a curve each

// `cell(down, across)` gives nothing, or a value with its description, and perhaps a link or its rows.
function heatMap({ down, across, cell, caption, format, colour }) {
  const cells = down.map((_, i) => across.map((_, j) => cell(i, j)));
  const values = cells.flat().filter(Boolean).map(({ value }) => value);
  const [top, text] = [largest(values) || 1, format(values, 2)];
  const most = largest(cells.flat().map(found => found?.rows ?? 0));
  const reading = el("output", { class: "hint reading interactive" });
  const heading = (label, scope) => el("th", { scope, title: label }, own(label));

  function drawn(found) {
    if (!found) return el("td");
    const { value, description, href, rows: count } = found;
    const paint = `color-mix(in srgb, ${colour(value)} ${12 + 58 * Math.abs(value) / top}%, #fff)`;
    const style = `--paint: ${paint}; --filling: ${count ? 30 + 70 * Math.sqrt(count / most) : 100}%`;
    const number = [el("span", {}, text(value)), count && el("small", {}, grouped(count))];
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
    map.classList.toggle("bare", 6.2 * letters > room);
    map.classList.toggle("tight", 8 * letters > room);
    map.classList.toggle("dense", down.length > 14 && (map.matches(".bare") || 8 * letters + 7 * grouped(most).length < room));
    reading.textContent = map.matches(".bare") ? "Point at a cell for its number." : "";
  });
  return [ruler, map, reading];
}

// A pair by the values of both variables: the whole curve for each group, and the dividend alone.
function jointEffect(entry) {
  const sides = breadth(variables[entry.members[0]]) < breadth(variables[entry.members[1]]) ? [1, 0] : [0, 1];
  const [along, by] = sides.map(side => variables[entry.members[side]]);
  const { groups, effect, whole, rows: counts } = entry.cells, signed = effectFormat(effect);
  const places = new Map(effect.map((_, place) => [sides.map(side => groups[side][place]).join(), place]));

  function cell(i, j) {
    const place = places.get([i, j].join());
    if (place === undefined) return null;
    const values = `${along.name} = ${along.groups[i]}, ${by.name} = ${by.groups[j]}`;
    const description = `${values}: ${signed(effect[place])} in ${counted(counts[place], "row")}`;
    return { value: effect[place], effect: whole[place], rows: counts[place], description };
  }

  const map = heatMap({
    down: along.groups, across: by.groups, cell, format: effectFormat, colour: value => `var(--${signOf(value)})`,
    caption: [el("b", {}, own(along.name)), " down, ", el("b", {}, own(by.name)), " across"],
  });
  const caption = el(
    "figcaption", {}, "The pair's dividend alone, which ", el("b", { class: "up" }, "raises"), " or ", el("b", { class: "down" }, "lowers"),
    " the output on top of both own effects. A cell with few rows has less colour", el("span", { class: "counts" }, ", and small numbers count the rows"), ".",
  );
  return halves(groupLines(along, by, cell), el("figure", {}, map, caption));
}

// Curves run along the variable with the most ordered groups.
const breadth = variable => variable.groups.length + 100 * (variable.numeric && variable.groups.length > 2);

function groupLines(along, by, cell) {
  const shade = place => {
    const at = (RAMP.length - 1) * place / Math.max(by.groups.length - 1, 1), below = Math.floor(at);
    return `color-mix(in srgb, ${RAMP[Math.ceil(at)]} ${100 * (at - below)}%, ${RAMP[below]})`;
  };
  const count = Math.min(by.groups.length, LINES), isRamp = by.numeric && count > 2;
  const shown = Array.from({ length: count }, (_, k) => isRamp ? Math.round(k * (by.groups.length - 1) / (count - 1)) : k);
  const series = shown.map(group => ({
    label: by.groups[group], colour: isRamp ? shade(group) : DISTINCT[group], points: along.groups.map((_, x) => cell(x, group)),
  }));
  return el(
    "figure", {},
    lines({ labels: along.groups, series, titles: { x: along.name, y: data.effectTitle } }),
    el("div", { class: "legend" }, el("b", {}, own(by.name)), series.map(({ colour, label }) => legendEntry(colour, own(label)))),
    el(
      "figcaption", {}, "The whole effect of the two: both own effects and their dividend. Without the interaction the curves would be parallel. Larger dots have more rows.",
      count < by.groups.length && ` These are ${count} of ${by.groups.length} groups.`,
    ),
  );
}
