// The views of one variable, one interaction and one row.

function variableView(rank) {
  const variable = variables[rank];
  if (!variable) return null;
  const pairs = pairsOf(rank), charted = pairs.filter(pair => pair.cells);
  const size = sizeFormat([variable.importance, variable.own]);
  const larger = interactions.filter(({ members }) => members.length > 2 && members.includes(rank));
  const partnerOf = pair => pair.members.find(member => member !== rank);
  const partnerLink = pair => el("a", { href: address("interaction", pair.id) }, nameOf(partnerOf(pair)));
  return {
    kicker: `Variable ${grouped(rank + 1)} of ${grouped(variables.length)}, by importance`,
    heading: nameOf(rank),
    body: [
      el("p", { class: "lead" }, variableSentences(variable, pairs.length > 0 && partnerLink(pairs[0]))),
      cards(
        ["Importance", size(variable.importance), "mean size of its Shapley value"],
        ["Own effect", size(variable.own), "mean size, with all others masked"],
        ["H²", shareText(variable.h2), "of the variance is its interactions"],
      ),
      variable.byValue.length > 0 && box("by-value", "Its effect by value", halves(dependence(rank, pairs.length > 0 ? partnerOf(pairs[0]) : null), valuesTable(variable))),
      charted.length > 0 && jointBox(charted, partnerOf),
      halves(
        pairs.length > 0 && box("partners", "Its partners", interactionsTable(pairs, "partner", partnerLink)),
        mostBox(variable.most, "Shapley value", row => own(row.value)),
      ),
      larger.length > 0 && box("larger", "In larger interactions", interactionsTable(larger, "interaction", entry => interactionLink(entry))),
    ],
  };
}

function variableSentences({ name, byValue, distinct, importance }, partner) {
  if (!byValue.length) return importance ? "" : "It moves the output in none of these rows, so its values are not kept.";
  const ordered = [...byValue].sort((a, b) => a.own - b.own), [low, high] = [ordered[0], ordered.at(-1)];
  const signed = effectFormat([low.own, high.own]);
  const at = group => ["where ", own(name), " is ", el("b", {}, own(group.label)), " (", el("b", { class: signOf(group.own) }, signed(group.own)), ")"];
  return [
    distinct === 1 && ["Its only value here is ", el("b", {}, own(low.label)), ". "],
    importance === 0 && "It moves the output in none of these rows. ",
    low.own < high.own && ["Its own effect is lowest ", at(low), ", and highest ", at(high), ". "],
    partner && ["It interacts most with ", partner, "."],
  ];
}

function dependence(rank, partner) {
  const { x, own: alone, shapley } = rows.variables[rank];
  if (!x) return null;
  if (variables[rank].distinct <= variables[rank].byValue.length) return pointByPoint(variables[rank]);
  const isColoured = partner !== null && variables[partner].numeric;
  const colours = isColoured && coloursOf(partner);
  const dots = rows.dots
    .map((place, dot) => ({ place, x: x[dot], y: shapley[place], colour: isColoured ? colours[dot] : "var(--accent)" }))
    .filter(dot => dot.x !== null);
  const line = dots.map(dot => [dot.x, alone[dot.place]]).sort((a, b) => a[0] - b[0]);
  return dots.length > 1 && el(
    "figure", {},
    scatter({ dots, line, height: 330, titles: { x: variables[rank].name, y: data.effectTitle } }),
    isColoured && el("div", { class: "legend" }, rampLegend(nameOf(partner))),
    el("figcaption", {}, `The line is its own effect. Dots are the Shapley values of ${counted(dots.length, "row")}, which interactions move off the line.`),
  );
}

function pointByPoint({ name, byValue }) {
  const series = [{ colour: "#1a2230", points: byValue.map(group => ({ effect: group.own, rows: group.rows })) }];
  return byValue.length > 3 && el(
    "figure", {},
    lines({ labels: byValue.map(group => group.label), series, titles: { x: name, y: data.effectTitle } }),
    el("figcaption", {}, "Its own effect at each value. Larger dots have more rows."),
  );
}

function valuesTable({ byValue, numeric, distinct }) {
  const signed = effectFormat(byValue.flatMap(group => [group.own, group.shapley]));
  return el(
    "div", {},
    table(byValue, [
      wordsColumn("value", group => own(group.label)),
      numberColumn("rows", group => grouped(group.rows)),
      trackColumn(byValue, group => group.own, group => [group.low, group.high]),
      numberColumn("own", group => el("b", {}, signed(group.own))),
      numberColumn("Shapley", group => signed(group.shapley)),
    ]),
    hint(
      "A bar is the mean own effect, and its black line spans the Shapley values of 90% of those rows.",
      !numeric && distinct > byValue.length && ` Of ${counted(distinct, "value")}, the commonest are named.`,
    ),
  );
}

function jointBox(pairs, partnerOf) {
  const figure = el("div", {}, jointEffect(pairs[0]));
  const choose = event => figure.replaceChildren(jointEffect(pairs[event.target.selectedIndex]));
  const options = pairs.map(pair => el("option", {}, variables[partnerOf(pair)].name));
  return box("together", el("label", {}, "Together with ", el("select", { change: choose }, options)), figure);
}

function interactionView(id) {
  const entry = interactions[id];
  if (!entry) return null;
  const { members, cells, strength } = entry;
  const holds = (outer, inner) => inner.members.every(member => outer.members.includes(member));
  const related = interactions.filter(other => other !== entry && (holds(other, entry) || holds(entry, other)));
  const values = ({ position }) => placeOfRow.has(position)
    && members.map((rank, k) => [k > 0 && ", ", own(rows.variables[rank].value?.[placeOfRow.get(position)] ?? "")]);
  return {
    kicker: `Interaction of ${members.length} variables`,
    heading: gated(members.map(variableLink)),
    body: [
      el("p", { class: "lead" }, `Together they move ${data.moved} by ${size(strength)} on average, beyond what any fewer of them do.`),
      entry.caution && el("p", { class: "note" }, entry.caution),
      cards(
        ["Strength", size(strength), entry.se ? `standard error ${size(entry.se)}` : "mean size of its dividend"],
        Number.isFinite(entry.gain) && ["Gain on real rows", entry.gainText, "of the variance, beyond an additive model"],
        ["H²", shareText(entry.h2), "of their joint effect is interaction"],
        ["Has an effect in", percent(entry.share), `of rows; ${percent(entry.consistency)} of those share a sign`],
      ),
      box("together", "For which values", !cells ? hint("This page charts only the stronger interactions by their values.")
        : members.length === 2 ? jointEffect(entry) : combinations(entry)),
      halves(
        cells && mostBox(entry.most, "dividend", values),
        related.length > 0 && box("related", "Within it, or around it", interactionsTable(related, "interaction", other => interactionLink(other))),
      ),
    ],
  };
}

function combinations({ members, cells }) {
  const places = cells.effect.map((_, place) => place), signed = effectFormat(cells.effect);
  const values = place => gated(members.map((rank, k) => withValue(rank, variables[rank].groups[cells.groups[k][place]])));
  return [
    hint("The combinations of values in which its dividends add up to the most."),
    table(places, [
      wordsColumn("values", values),
      numberColumn("rows", place => grouped(cells.rows[place])),
      trackColumn(places, place => cells.effect[place]),
      numberColumn("mean dividend", place => el("b", {}, signed(cells.effect[place]))),
    ]),
  ];
}

function rowView(position) {
  const place = placeOfRow.get(position);
  if (place === undefined) return null;
  const [output, masked, joint] = [rows.prediction[place], rows.masked[place], rows.joint[place]];
  const alone = output - masked - joint, all = [output, masked, alone, joint];
  const [signed, level] = [effectFormat(all), levelFormat(all)];
  const meaning = value => data.link === "logit" ? `log-odds; probability ${probabilityOf(value)}` : data.levelTitle;
  const valued = rank => rows.variables[rank].value ? withValue(rank, rows.variables[rank].value[place]) : nameOf(rank);
  const summary = data.summaries[position];
  return {
    kicker: `Position ${grouped(position)} in the data`,
    heading: ["Row ", own(rows.label[place])],
    body: [
      rows.text && el("p", { class: "lead quoted", dir: "auto" }, rows.text[place]),
      rows.old && el("p", { class: "lead" }, bothModels(rows.old[place], rows.old[place] + output)),
      cards(
        ["With everything masked", level(masked), data.baseMeaning || meaning(masked)],
        [isLog ? "Own effects change it by" : "Own effects add", signed(alone), "each variable alone"],
        [isLog ? "Interactions change it by" : "Interactions add", signed(joint), "of every order"],
        ["For this row", level(output), meaning(output)],
      ),
      halves(
        variables.length > 0 ? shapleyBox(place, valued) : summary && partsBox(summary),
        el("div", {}, summary && summaryBox(summary, valued), dividendsBox(place, valued)),
      ),
    ],
  };
}

function bothModels(...outputs) {
  const [what, format] = { logit: ["probability", probabilityOf], log: [data.scale, amountOf] }[data.sideLink] ?? [data.scale, sizeFormat(outputs)];
  const [before, after] = outputs.map(output => el("b", {}, format(output)));
  return ["The old model gives ", before, " and the new one ", after, " (", own(what), ")."];
}

// The Shapley values of a row whose variables are its own, such as a text's words.
function partsBox({ shapley }) {
  const signed = effectFormat(shapley.map(part => part.effect));
  return box("shapley", "By variable", table(shapley, [
    wordsColumn("variable", part => own(part.name)),
    trackColumn(shapley, part => part.effect),
    numberColumn("Shapley", part => el("b", {}, signed(part.effect))),
  ], "variables"));
}

function shapleyBox(place, valued) {
  const effects = rows.variables.map((column, rank) => ({ rank, own: column.own[place], shapley: column.shapley[place] }));
  effects.sort((a, b) => Math.abs(b.shapley) - Math.abs(a.shapley));
  const signed = effectFormat(effects.flatMap(effect => [effect.own, effect.shapley]));
  return box(
    "shapley", "By variable",
    hint(`Shapley values ${isLog ? "multiply" : "add up"} to the output, from where it is with everything masked.`),
    table(effects, [
      wordsColumn("variable", ({ rank }) => el("a", { href: address("variable", rank) }, valued(rank))),
      trackColumn(effects, effect => effect.shapley),
      numberColumn("Shapley", effect => el("b", {}, signed(effect.shapley))),
      numberColumn("own", effect => signed(effect.own)),
    ], "variables"),
  );
}

function dividendsBox(place, valued) {
  const found = rows.strongest
    .map((ids, k) => ({ entry: interactions[ids[place]], effect: rows.dividends[k][place] }))
    .filter(({ effect }) => effect !== 0);
  const signed = effectFormat(found.map(({ effect }) => effect));
  return found.length > 0 && box(
    "dividends", "Its strongest interactions",
    hint("Among those that this page charts."),
    table(found, [
      wordsColumn("interaction", ({ entry }) => interactionLink(entry, valued)),
      trackColumn(found, ({ effect }) => effect),
      numberColumn("dividend", ({ effect }) => el("b", {}, signed(effect))),
    ]),
  );
}

function summaryBox(summary, valued) {
  const { concepts, count, fit, remainder, cautions } = summary, signed = effectFormat(concepts.map(({ effect }) => effect));
  const label = concept => [
    concept.label ?? gated(concept.members.map(valued), concept.any),
    concept.opposed && tag("stands for others", "caution"),
  ];
  return box(
    "summary", `Its summary: ${counted(count, "concept")}, R² = ${fit}`,
    hint(
      "These effects are fitted to stand for all others too, so they can differ from dividends. ",
      concepts.some(concept => concept.any) && ["An AND, ", gated(["a", "b"]), ", needs all its parts. An OR, ", gated(["a", "b"], true), ", counts once when any part is present, and has a hatched bar. "],
      count > concepts.length && `The ${concepts.length} strongest are here.`,
    ),
    concepts.length > 0 && table(concepts, [
      wordsColumn("concept", label),
      trackColumn(concepts, concept => concept.effect),
      numberColumn("effect", concept => el("b", {}, signed(concept.effect))),
    ], "concepts"),
    remainder !== 0 && el("p", {}, "All other concepts add a remainder of ", el("b", {}, signed(remainder)), "."),
    cautions.map(caution => hint(caution)),
  );
}

// The view at an address, or one that says why there is none.
function view(kind, number) {
  const missing = {
    kicker: "Not in this page",
    heading: `No such ${kind}`,
    body: el("p", { class: "lead" }, kind === "row" ? noRow(String(number), true) : `This page has no ${kind} of that number.`),
  };
  const { kicker, heading, body } = { variable: variableView, interaction: interactionView, row: rowView }[kind](number) ?? missing;
  return {
    kicker: data.tab ? `${kicker}, for ${data.tab}` : kicker,
    content: el("article", {}, el("h2", { tabindex: -1 }, heading), body),
  };
}
