// The address names the open view, as in #variable-0, so links and the browser's history work.

const VIEWS = { variable: variableView, interaction: interactionView, row: rowView };
const dialog = document.querySelector("dialog"), view = document.getElementById("view");

function follow() {
  const [, kind, number] = location.hash.match(/^#(variable|interaction|row)-(\d+)$/) ?? [];
  const found = kind && VIEWS[kind](Number(number));
  if (!found) return dialog.close();
  const heading = el("h2", { id: "heading", tabindex: -1 }, found.heading);
  dialog.querySelector(".kicker").textContent = found.kicker;
  view.replaceChildren();
  filled(view, { "data-shows": location.hash }, [heading, found.body]);
  if (!dialog.open) dialog.showModal();
  heading.focus();
  view.scrollTop = 0;
}

function leave() {
  history.pushState(null, "", location.href.split("#")[0]);
  dialog.close();
}

addEventListener("hashchange", follow);
dialog.addEventListener("cancel", leave);
dialog.addEventListener("click", event => event.target === dialog && leave());
document.getElementById("close").addEventListener("click", leave);
document.getElementById("back").addEventListener("click", () => history.back());
follow();
document.body.classList.add("ready");
