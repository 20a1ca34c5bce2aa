// The view of one variable.

function variableView(rank) {
  const variable = variables[rank];
  if (!variable) return null;
  const pairs = pairsOf(rank), charted = pairs.filter(pair => pair.cells);
  const size = plainFormat([variable.importance, variable.own]);
  const larger = interactions.filter(({ members }) => members.length > 2 && members.includes(rank));
  const partnerOf = pair => pair.members.find(member => member !== rank);
  const partnerLink = pair => el("a", { href: `#interaction-${pair.id}` }, nameOf(partnerOf(pair)));
  return {
    kicker: `Variable ${grouped(rank + 1)} of ${grouped(variables.length)}, by importance`,
    heading: nameOf(rank),
    body: [
      el("p", { class: "lead" }, variableSentences(variable, pairs.length > 0 && variableLink(partnerOf(pairs[0])))),
      cards(
        ["Importance", size(variable.importance), "mean size of its Shapley value"],
        ["Own effect", size(variable.own), "mean size, with all others masked"],
        ["H²", shareText(variable.h2), "of the variance is its interactions"],
      ),
      box("by-value", "Its effect by value", halves(dependence(rank, pairs.length > 0 ? partnerOf(pairs[0]) : null), valuesTable(variable))),
      charted.length > 0 && jointBox(rank, charted, partnerOf),
      halves(
        pairs.length > 0 && box("partners", "Its partners", interactionsTable(pairs, "partner", partnerLink)),
        mostBox(variable.most, "Shapley value", row => own(row.value)),
      ),
      larger.length > 0 && box("larger", "In larger interactions", interactionsTable(larger, "interaction", entry => interactionLink(entry))),
    ],
  };
}

function variableSentences({ byValue, distinct, importance }, partner) {
  const ordered = [...byValue].sort((a, b) => a.own - b.own), [low, high] = [ordered[0], ordered.at(-1)];
  const signed = signedFormat([low.own, high.own]);
  const at = group => [el("b", { class: signOf(group.own) }, signed(group.own)), " for ", el("b", {}, own(group.label))];
  return [
    distinct === 1 && ["Its only value here is ", el("b", {}, own(low.label)), ". "],
    importance === 0 && "It moves the output in none of these rows. ",
    low.own < high.own && ["Its mean own effect runs from ", at(low), " to ", at(high), ". "],
    partner && ["It interacts most with ", partner, "."],
  ];
}

function dependence(rank, partner) {
  const { x, own: alone, shapley } = rows.variables[rank];
  if (!x || variables[rank].distinct <= variables[rank].byValue.length) return null;
  const isColoured = partner !== null && variables[partner].numeric;
  const colours = isColoured && coloursOf(partner);
  const dots = rows.dots
    .map((place, dot) => ({ place, x: x[dot], y: shapley[place], colour: isColoured ? colours[dot] : "var(--accent)" }))
    .filter(dot => dot.x !== null);
  const line = dots.map(dot => [dot.x, alone[dot.place]]).sort((a, b) => a[0] - b[0]);
  return dots.length > 1 && el(
    "figure", {},
    scatter({ dots, line, height: 330, titles: { x: variables[rank].name, y: "effect on the output" } }),
    isColoured && el("div", { class: "legend" }, rampLegend(nameOf(partner))),
    el("figcaption", {}, `The line is its own effect. Dots are the Shapley values of ${counted(dots.length, "row")}, which interactions move off the line.`),
  );
}

function valuesTable({ byValue, numeric, distinct }) {
  const signed = signedFormat(byValue.flatMap(group => [group.own, group.shapley]));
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

function jointBox(rank, pairs, partnerOf) {
  const figure = el("div", {}, jointEffect(pairs[0], rank));
  const choose = event => figure.replaceChildren(...jointEffect(pairs[event.target.selectedIndex], rank));
  const options = pairs.map(pair => el("option", {}, variables[partnerOf(pair)].name));
  return box("together", el("label", {}, "Together with ", el("select", { change: choose }, options)), figure);
}
