// Scores the row that the reader chooses, and marks its cell in each table.
const digits = (value, count) => value.toLocaleString("en", { maximumSignificantDigits: count });
const percent = (share) => `probability ${(100 * share).toFixed(1)}%`;

function meaning(score, scores) {
  if (card.link === "log") return `prediction ${digits(Math.exp(score), 4)}`;
  if (card.link === "logit") return percent(1 / (1 + Math.exp(-score)));
  if (card.link === "softmax") return percent(1 / scores.reduce((sum, other) => sum + Math.exp(other - score), 0));
  return "";
}

function update() {
  const bins = [];
  for (const select of document.querySelectorAll("select")) bins[select.dataset.variable] = select.selectedIndex;
  for (const marked of document.querySelectorAll(".chosen")) marked.classList.remove("chosen");

  const scores = [...card.intercepts];
  card.terms.forEach((term, number) => {
    const cell = term.variables.reduce((index, variable, axis) => index * term.shape[axis] + term.places[axis][bins[variable]], 0);
    term.effects.forEach((effects, output) => { scores[output] += effects[cell]; });
    for (const shown of document.querySelectorAll(`[data-term="${number}"] [data-cell="${cell}"]`)) shown.classList.add("chosen");
  });

  document.querySelectorAll("output").forEach((element, output) => {
    const score = scores[output];
    const points = card.points && `${(card.points[0] + card.points[1] * score).toFixed(1)} points`;
    element.textContent = [digits(score, 4), meaning(score, scores), points].filter(Boolean).join(" · ");
  });
}

document.addEventListener("change", update);
addEventListener("pageshow", update);
