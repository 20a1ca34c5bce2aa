// Charts in SVG. Each is drawn at its width on screen, and scales to the width of the paper.

const PAPER = 340;  // pixels: the width of a chart that is on no screen
const RAMP = data.ramp;  // from low values to high, as in the plots
const DISTINCT = ["#3a3fa8", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7a4b12", "#1a2230", "#8d96a5", "#a3b018"];
const NEUTRAL = "#8d96a5";

const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const clipped = (text, letters) => [...text].length > letters ? `${[...text].slice(0, letters - 1).join("")}…` : text;
// A line through points, which breaks where one is missing.
const path = points => points.map((point, place) => point ? `${points[place - 1] ? "L" : "M"}${point[0].toFixed(1)} ${point[1].toFixed(1)}` : "").join("");

function onResize(node, act) {
  let last = PAPER;
  act(last);
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (width > 0 && width !== last && !matchMedia("print").matches) act(last = width);
  }).observe(node);
  return node;
}

// `draw(width)` gives the shapes.
function chart(height, label, draw) {
  const svg = shape("svg", { width: "100%", height, role: "img", "aria-label": label });
  return onResize(el("div", { class: "chart" }, svg), width => {
    svg.replaceChildren();
    filled(svg, { viewBox: `0 0 ${width} ${height}` }, [draw(width)]);
  });
}

function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = Math.abs(low) || 1;
  return low < high ? [low, high] : [low - room, low + room];
}

// Round values in a range, about `count` of them.
function roundTicks([low, high], count) {
  const rough = (high - low) / Math.max(2, count), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => 1.4 * factor * power >= rough), first = Math.ceil(low / step);
  const notation = step < 1e-4 || step >= 1e15 ? "scientific" : step >= 1000 ? "compact" : "standard";
  const options = { notation, maximumSignificantDigits: 12, signDisplay: "negative", useGrouping: "min2" };
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
  return values.map(value => ({ value, text: new Intl.NumberFormat("en-US", options).format(value) }));
}

// Ticks on an axis of logarithms, at round amounts. They spread outwards from 1.
function logTicks([low, high], count, text) {
  const [least, most] = [Math.exp(low), Math.exp(high)], gap = (high - low) / (1.5 * Math.max(2, count));
  const powers = Array.from({ length: 40 }, (_, k) => 10 ** (k - 20));
  const amounts = most / least < 4
    ? roundTicks([least, most], count).map(tick => tick.value)
    : powers.flatMap(power => [power, 2 * power, 5 * power]);
  const values = amounts.map(Math.log).filter(value => low <= value && value <= high);
  const kept = [];
  for (const value of values.sort((a, b) => Math.abs(a) - Math.abs(b))) {
    if (kept.every(other => Math.abs(other - value) >= gap)) kept.push(value);
  }
  return kept.map(value => ({ value, text: text(value) }));
}

const effectTicks = (range, count) => isLog ? logTicks(range, count, value => value ? changeText(value).replace(".0%", "%") : "0") : roundTicks(range, count);
const levelTicks = (range, count) => isLog ? logTicks(range, count, amountOf) : roundTicks(range, count);

// From values to pixels, with ticks about `apart` pixels from each other.
function scale([low, high], from, to, apart, ticks = roundTicks) {
  const margin = (high - low) * 0.03;
  const at = value => from + (to - from) * (value - low + margin) / (high - low + 2 * margin);
  return { at, from, to, ticks: ticks([low - margin, high + margin], Math.abs(to - from) / apart) };
}

// Whether nine in ten values crowd into a small part of their range, as plot does it.
function isSkewed(values) {
  const sorted = [...values].sort((a, b) => a - b), at = share => sorted[Math.round(share * (sorted.length - 1))];
  return at(0.95) - at(0.05) < 0.25 * (at(1) - at(0));
}

// An axis on which distinct values stand at even steps.
function rankScale(values, from, to, apart) {
  const distinct = [...new Set(values)].sort((a, b) => a - b), ranks = new Map(distinct.map((value, rank) => [value, rank]));
  const even = scale([0, distinct.length - 1], from, to, apart), steps = Math.max(1, Math.floor((to - from) / apart));
  const marked = new Set(Array.from({ length: steps + 1 }, (_, k) => distinct[Math.round(k * (distinct.length - 1) / steps)]));
  const text = value => value.toLocaleString("en-US", { maximumSignificantDigits: 3, useGrouping: "min2" });
  return { from, to, at: value => even.at(ranks.get(value)), ticks: [...marked].map(value => ({ value, text: text(value) })) };
}

const marginFor = y => 10 + 8 * largest(y.ticks.map(tick => tick.text.length));

function yAxis(y, left, right, title) {
  return [
    shape("text", { class: "title", x: 0, y: 12 }, title),
    y.ticks.map(({ value, text }) => [
      shape("line", { class: value ? "grid" : "zero", x1: left, x2: right, y1: y.at(value), y2: y.at(value) }),
      shape("text", { x: left - 6, y: y.at(value) + 4, "text-anchor": "end" }, text),
    ]),
  ];
}

const xTicks = (x, y) => x.ticks.map(({ value, text }) => shape("text", { x: x.at(value), y, "text-anchor": "middle" }, text));
const xTitle = (left, right, y, title) =>
  shape("text", { class: "title", x: (left + right) / 2, y, "text-anchor": "middle" }, clipped(title, Math.floor((right - left) / 8)));

// Each dot is a row, which a press opens. `line` is a list of [x, y]. With `ofLevels`, both axes are
// outputs, and otherwise x is a variable's value and y an effect.
function scatter({ dots, line, titles, height, ofLevels = false }) {
  const xs = [...dots.map(dot => dot.x), ...line.map(point => point[0])];
  const byRank = !ofLevels && isSkewed(xs), xName = titles.x + (byRank ? " (uneven steps)" : "");
  return chart(height, `${titles.y} against ${titles.x}`, width => {
    const y = scale(extent([...dots.map(dot => dot.y), ...line.map(point => point[1])]), height - 40, 24, 45, ofLevels ? levelTicks : effectTicks);
    const x = byRank ? rankScale(xs, marginFor(y), width - 16, 75) : scale(extent(xs), marginFor(y), width - 10, 75, ofLevels ? levelTicks : roundTicks);
    const circle = ({ place, colour, ...dot }) => shape(
      "circle",
      {
        cx: x.at(dot.x), cy: y.at(dot.y), r: dots.length > 100 ? 2.5 : 4, style: `fill: ${colour}`, "fill-opacity": 0.5,
        "data-row": rows.position[place], click: () => { location.hash = address("row", rows.position[place]); },
      },
      shape("title", {}, `Row ${rows.label[place]}`),
    );
    return [
      yAxis(y, x.from, x.to, titles.y), xTicks(x, height - 23), xTitle(x.from, x.to, height - 4, xName),
      dots.map(circle),
      shape("path", { class: "line", stroke: "#1a2230", style: "stroke-width: 1.5", "pointer-events": "none", d: path(line.map(([a, b]) => [x.at(a), y.at(b)])) }),
    ];
  });
}

// Each dot's colour, by the rank of its value among those of all dots.
function coloursOf(rank) {
  const values = rows.variables[rank].x ?? [];
  const known = values.filter(value => value !== null).sort((a, b) => a - b);
  const middle = value => (known.indexOf(value) + known.lastIndexOf(value)) / 2;
  const [low, high] = [middle(known[0]), middle(known.at(-1))];
  return rows.dots.map((_, dot) => low === high || values[dot] === null
    ? NEUTRAL
    : RAMP[Math.round((RAMP.length - 1) * (middle(values[dot]) - low) / (high - low))]);
}

const rampLegend = what => el("span", {}, what, " low", el("i", { class: "ramp", style: `background: linear-gradient(90deg, ${RAMP})` }), "high");
const legendEntry = (colour, ...label) => el("span", {}, el("i", { style: `background: ${colour}` }), label);

// One variable's Shapley values, piled up where they are close.
function swarm(rank, range) {
  const height = 36;
  return chart(height, `Shapley values of ${variables[rank].name}`, width => {
    const x = scale(range, 0, width, 70, effectTicks), piles = new Map(), colours = coloursOf(rank);
    const dots = rows.dots.map(place => {
      const at = x.at(rows.variables[rank].shapley[place]), pile = Math.round(at / 3);
      piles.set(pile, (piles.get(pile) ?? 0) + 1);
      return { at, pile, level: piles.get(pile) };
    });
    const step = pile => Math.min(1.2, (height - 10) / piles.get(pile));
    const mark = ({ at, pile, level }) =>
      `M${at.toFixed(1)} ${(height / 2 + (level % 2 ? 1 : -1) * (level >> 1) * step(pile)).toFixed(1)}h0`;
    return [
      shape("line", { class: "zero", x1: x.at(0), x2: x.at(0), y1: 0, y2: height }),
      [...new Set(colours)].map(colour => shape("path", {
        class: "dots", stroke: colour, "stroke-width": dots.length > 100 ? 3 : 5, opacity: 0.8,
        d: dots.filter((_, dot) => colours[dot] === colour).map(mark).join(""),
      })),
    ];
  });
}

// Lines over groups of values. A series has a colour, and for each label an effect and its rows, or nothing.
function lines({ labels, series, titles }) {
  const height = 300, shown = labels.map(label => clipped(label, 16)), isShort = shown.every(label => label.length <= 4);
  const below = isShort ? 40 : 38 + 3.6 * largest(shown.map(label => label.length));
  const known = series.flatMap(({ points }) => points.filter(Boolean)), most = largest(known.map(point => point.rows));
  return chart(height, `${titles.y} by ${titles.x}`, width => {
    const y = scale(extent([0, ...known.map(point => point.effect)]), height - below, 24, 45, effectTicks);
    const left = Math.max(marginFor(y), 5 * shown[0].length - 12);
    const at = place => left + (width - left) * (place + 0.5) / labels.length;
    const every = Math.ceil(labels.length * (isShort ? 24 : 17) / (width - left));
    const label = (text, place) => place % every === 0 && shape("text", isShort
      ? { x: at(place), y: y.from + 16, "text-anchor": "middle" }
      : { transform: `translate(${at(place) + 4} ${y.from + 13}) rotate(-35)`, "text-anchor": "end" }, text);
    const drawn = ({ colour, points }) => {
      const placed = points.map((point, place) => point && [at(place), y.at(point.effect), point.rows]);
      return [
        shape("path", { class: "line", stroke: colour, d: path(placed) }),
        placed.filter(Boolean).map(([cx, cy, count]) => shape("circle", { cx, cy, r: 1.5 + 3.5 * Math.sqrt(count / most), fill: colour })),
      ];
    };
    return [yAxis(y, left, width, titles.y), shown.map(label), xTitle(left, width, height - 3, titles.x), series.map(drawn)];
  });
}
