// The review's data, and its numbers as text.

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const data = await unpacked(document.getElementById("data").textContent);
const { variables, interactions, rows } = data;
const placeOfRow = new Map(rows.position.map((position, place) => [position, place]));
interactions.forEach((entry, id) => { entry.id = id; });

const largest = values => values.reduce((top, value) => Math.max(top, Math.abs(value)), 0);
const grouped = count => count.toLocaleString("en-US");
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
    if (value === null) return "–";
    const text = body(Math.abs(value));
    return (text === body(0) ? "" : value < 0 ? "-" : "+") + text;
  };
}

function plainFormat(values, digits) {
  const signed = signedFormat(values, digits);
  return value => signed(value).replace(/^\+/, "");
}

const plain = value => plainFormat([value])(value);
const pairsOf = rank => interactions.filter(({ members }) => members.length === 2 && members.includes(rank));
