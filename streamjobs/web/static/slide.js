// The window's last slide: its figures, its times and its changes.

import { $, chips, element, show, tell } from "./dom.js";
import { ago, clock, number } from "./format.js";

const KINDS = { added: "Added", removed: "Removed", updated: "Updated" };
const CHANGES_SHOWN = 5;

export function showFigures({ slide, window }) {
  show($("slide"), number(slide));
  show($("transactions"), number(window.transactions));
  show($("batches"), number(window.batches));
}

export function clearSlide() {
  for (const id of ["slide", "transactions", "batches", "published"]) show($(id), "–");
  $("window-times").hidden = $("changes-card").hidden = true;
}

export function showLatest({ slide, published_at, window, changes }, emitsChanges) {
  show($("published"), published_at ? clock(published_at) : "–");
  const covered = window?.end ? ` Its events are from ${clock(window.start)} to ${clock(window.end)}.` : "";
  tell($("window-times"), published_at && `Slide ${number(slide)} was published ${ago(published_at)}.${covered}`);
  $("changes-card").hidden = !emitsChanges;
  const kinds = Object.keys(KINDS).filter((kind) => changes?.totals[kind]);
  show($("changes"), ...kinds.map((kind) => changesOf(kind, changes)));
  show($("changes-note"), changes ? note(changes, kinds.length) : "The last changes have expired, or are too far back to find.");
}

function note({ slide }, hasAny) {
  return hasAny ? `The strongest of slide ${number(slide)}, with their counts.` : `Slide ${number(slide)} changed none.`;
}

function changesOf(kind, changes) {
  const rows = changes[kind].slice(0, CHANGES_SHOWN).map(({ items, count }) =>
    element(
      "li",
      { class: kind, "data-id": JSON.stringify(items) },
      chips(items),
      element("span", { class: "figure" }, number(count)),
    ),
  );
  const heading = element("h3", {}, `${KINDS[kind]} (${number(changes.totals[kind])})`);
  return element("div", { "data-id": kind }, heading, element("ul", {}, ...rows));
}
