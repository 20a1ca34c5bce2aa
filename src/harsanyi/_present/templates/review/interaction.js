// The view of one interaction.

function interactionView(id) {
  const entry = interactions[id];
  if (!entry) return null;
  const { members, cells, strength } = entry;
  const holds = (outer, inner) => inner.members.every(member => outer.members.includes(member));
  const related = interactions.filter(other => other !== entry && (holds(other, entry) || holds(entry, other)));
  const values = ({ position }) => placeOfRow.has(position)
    && members.map((rank, k) => [k > 0 && ", ", own(rows.variables[rank].value[placeOfRow.get(position)])]);
  return {
    kicker: `Interaction of ${members.length} variables`,
    heading: gated(members.map(variableLink)),
    body: [
      el("p", { class: "lead" }, `Together they move the output by ${plain(strength)} on average, beyond what any fewer of them do.`),
      cards(
        ["Strength", plain(strength), entry.se ? `standard error ${plain(entry.se)} in a row` : "mean size of its dividend"],
        ["H²", shareText(entry.h2), "of their joint effect is interaction"],
        ["Has an effect in", percent(entry.rows / data.total), `of rows; ${percent(entry.consistency)} of those share a sign`],
      ),
      box("together", "For which values", !cells ? uncharted(entry)
        : members.length === 2 ? jointEffect(entry) : combinations(entry)),
      halves(
        cells && mostBox(entry.most, "dividend", values),
        related.length > 0 && box("related", "Within it, or around it", interactionsTable(related, "interaction", other => interactionLink(other))),
      ),
    ],
  };
}

function uncharted({ members, byRow }) {
  if (!byRow) return hint("The review keeps only the sums of interactions this large, and not each row's dividend.");
  const names = members.map(rank => JSON.stringify(variables[rank].name)).join(", ");
  return hint("This page charts the stronger interactions. For this one's dividend in each row, call ", code(`run.effects((${names}))`), ".");
}

function combinations({ members, cells }) {
  const places = cells.effect.map((_, place) => place), signed = signedFormat(cells.effect);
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
