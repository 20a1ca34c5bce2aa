// One target's data, and its numbers as text. Under a log link, effects read as per cent.

const { variables, interactions, rows } = data;
const isLog = data.link === "log" || data.link === "ratio";
const placeOfRow = new Map(rows.position.map((position, place) => [position, place]));
interactions.forEach((entry, id) => { entry.id = id; });

const address = (kind, number) => `#${data.prefix}${kind}-${number}`;
const largest = values => values.reduce((top, value) => Math.max(top, Math.abs(value)), 0);
const grouped = count => count.toLocaleString("en-US", { maximumFractionDigits: count < 100 ? 1 : 0 });
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const shareText = share => share === null ? "–" : share.toFixed(3);

function percent(share) {
  if (share === 0 || share === 1) return `${100 * share}%`;
  return share > 0.999 ? "> 99.9%" : share < 0.001 ? "< 0.1%" : `${(100 * share).toFixed(1)}%`;
}

// One format for numbers that stand together, as in wording.signed_format.
function signedFormat(values, digits = 3) {
  const top = largest(values) || 1;
  const places = Math.max(0, digits - (top >= 10 ? 0 : 1) - Math.floor(Math.log10(top)));
  const options = { minimumFractionDigits: places, maximumFractionDigits: places };
  const body = top < 1e-4 || top >= 1e12
    ? size => size.toExponential(digits - 1)
    : new Intl.NumberFormat("en-US", options).format;
  return value => {
    const text = body(Math.abs(value));
    return (text === body(0) ? "" : value < 0 ? "-" : "+") + text;
  };
}

// As wording.amount_text and wording.change_text.
const amountText = amount =>
  amount.toLocaleString("en-US", amount >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

function changeText(logFactor) {
  const change = Math.expm1(logFactor);
  if (change >= 10) return `×${amountText(1 + change)}`;
  return `${change <= -0.0005 ? "-" : "+"}${Math.abs(100 * change).toFixed(Math.abs(change) < 0.0995 ? 1 : 0)}%`;
}

const orDash = format => value => value === null ? "–" : format(value);
const unsigned = format => value => format(value).replace(/^\+/, "");

// The formats of effects, of their mean sizes, and of outputs.
const effectFormat = (values, digits) => orDash(isLog ? changeText : signedFormat(values, digits));
const sizeFormat = (values, digits) => unsigned(effectFormat(values, digits));
const amountOf = logarithm => amountText(Math.exp(logarithm));
const levelFormat = values => data.link === "log" ? amountOf : data.isDifference ? effectFormat(values) : sizeFormat(values);
const probabilityOf = logOdds => percent(1 / (1 + Math.exp(-logOdds)));
const size = value => sizeFormat([value])(value);
const pairsOf = rank => interactions.filter(({ members }) => members.length === 2 && members.includes(rank));
