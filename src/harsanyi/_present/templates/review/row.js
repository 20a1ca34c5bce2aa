// The view of one row.

function rowView(position) {
  const place = placeOfRow.get(position);
  if (place === undefined) return null;
  const [output, masked, joint] = [rows.prediction[place], rows.masked[place], rows.joint[place]];
  const alone = output - masked - joint, signed = signedFormat([output, masked, alone, joint]);
  const level = value => signed(value).replace(/^\+/, "");
  const chance = value => `probability ${percent(1 / (1 + Math.exp(-value)))}`;
  const valued = rank => withValue(rank, rows.variables[rank].value[place]);
  return {
    kicker: `Position ${position} in the data`,
    heading: ["Row ", own(rows.label[place])],
    body: [
      cards(
        ["With everything masked", level(masked), data.odds ? chance(masked) : "the background's mean"],
        ["Own effects add", signed(alone), "each variable alone"],
        ["Interactions add", signed(joint), "of every order"],
        ["The model's output", level(output), data.odds ? chance(output) : "for this row"],
      ),
      rows.r2?.[place] < 1 && el("p", { class: "note" }, `Its Shapley values and dividends come from an estimate with R² = ${shareText(Math.min(rows.r2[place], 0.999))}.`),
      halves(
        shapleyBox(place, valued),
        el("div", {}, summaryBox(position, valued), dividendsBox(place, valued)),
      ),
    ],
  };
}

function shapleyBox(place, valued) {
  const effects = rows.variables.map((column, rank) => ({ rank, own: column.own[place], shapley: column.shapley[place] }));
  effects.sort((a, b) => Math.abs(b.shapley) - Math.abs(a.shapley));
  const signed = signedFormat(effects.flatMap(effect => [effect.own, effect.shapley]));
  return box(
    "shapley", "By variable",
    hint("Shapley values add up to the output, from where it is with everything masked."),
    table(effects, [
      wordsColumn("variable", ({ rank }) => el("a", { href: `#variable-${rank}` }, valued(rank))),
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
  const signed = signedFormat(found.map(({ effect }) => effect));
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

function summaryBox(position, valued) {
  const summary = data.summaries[position];
  const wholePage = code(`hs.report(run[${position}], "row.html")`);
  if (!summary) return box("summary", "Its summary", hint("This page summarises a sample of the rows, without this one. For its summary, call ", wholePage, "."));
  const { concepts, count, fit, cautions } = summary, signed = signedFormat(concepts.map(({ effect }) => effect));
  const label = concept => [
    concept.label ?? gated(concept.members.map(valued), concept.any),
    concept.opposed && tag("dividend of opposite sign", "caution"),
    concept.remainder && tag("remainder"),
  ];
  return box(
    "summary", `Its summary: ${counted(count, "concept")}, R² = ${fit}`,
    hint(
      "These effects are fitted to stand for all others too, so they can differ from dividends. ",
      concepts.some(concept => concept.any) && ["An AND, ", gated(["a", "b"]), ", needs all its parts. An OR, ", gated(["a", "b"], true), ", counts once when any part is present, and has a hatched bar. "],
      count > concepts.length && [`The ${concepts.length} strongest are here, and `, code(`run[${position}]`), " has all."],
    ),
    concepts.length > 0 && table(concepts, [
      wordsColumn("concept", label),
      trackColumn(concepts, concept => concept.effect),
      numberColumn("effect", concept => el("b", {}, signed(concept.effect))),
    ], "concepts"),
    cautions.map(caution => hint(caution)),
  );
}
