// The address names the open view, as in #variable-0, so links and the browser's history work.

const dialog = document.querySelector("dialog"), view = document.getElementById("view");
const tabs = [...document.querySelectorAll("#targets button")];
let depth = -1;  // how many views of this page lie before the open one in the history

function showTarget(shown) {
  tabs.forEach((tab, place) => tab.setAttribute("aria-pressed", place === shown));
  document.querySelectorAll(".target").forEach((part, place) => part.classList.toggle("away", place !== shown));
}

function addressed(hash) {
  const [, place = 0, kind, number] = hash.match(/^#(?:class-(\d+)-)?(variable|interaction|row)-(\d+)$/) ?? [];
  if (!kind) return null;
  const target = Number(place) < targets.length ? Number(place) : 0;
  return { target, ...targets[target].view(kind, Number(number)) };
}

function follow() {
  const found = addressed(location.hash);
  if (!found) {
    depth = -1;
    return dialog.close();
  }
  depth = history.state?.depth ?? depth + 1;
  const scrolled = history.state?.scrolled ?? 0;
  history.replaceState({ depth, scrolled }, "");
  showTarget(found.target);
  dialog.querySelector(".kicker").textContent = found.kicker;
  view.replaceChildren(found.content);
  view.dataset.shows = location.hash;
  view.querySelector("h2").id = "heading";
  if (!dialog.open) dialog.showModal();
  view.querySelector("h2").focus();
  view.scrollTop = scrolled;
}

function leave() {
  history.pushState(null, "", location.href.split("#")[0]);
  depth = -1;
  dialog.close();
}

// On paper the open view, and the leading variables and interactions, follow the overview in full.
function addAppendix() {
  const wanted = new Set([location.hash, ...targets.flatMap(target => target.leading)]);
  const parts = [...wanted].map(addressed).filter(Boolean).map(({ kicker, content }) => {
    content.querySelectorAll("[id]").forEach(node => node.removeAttribute("id"));
    content.prepend(Object.assign(document.createElement("p"), { className: "hint", textContent: kicker }));
    return content;
  });
  document.getElementById("appendix").replaceChildren(...parts);
}

addEventListener("hashchange", follow);
addEventListener("beforeprint", addAppendix);
addEventListener("afterprint", () => document.getElementById("appendix").replaceChildren());
view.addEventListener("click", () => history.replaceState({ depth, scrolled: view.scrollTop }, ""), true);
dialog.addEventListener("cancel", leave);
dialog.addEventListener("click", event => event.target === dialog && leave());
document.getElementById("close").addEventListener("click", leave);
document.getElementById("back").addEventListener("click", () => depth > 0 ? history.back() : leave());
tabs.forEach((tab, place) => tab.addEventListener("click", () => showTarget(place)));
document.getElementById("targets")?.removeAttribute("hidden");
showTarget(0);
follow();
document.body.classList.add("ready");
