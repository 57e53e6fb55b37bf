// Item text reaches the page only as text nodes, through `element`. Nothing here writes HTML.

const REFRESH_MS = 1000;
const TYPING_PAUSE_MS = 250;
const TOP_ITEMSETS = 15;
const TREND_BARS = 30;
const CHANGES_SHOWN = 9;
const CHANGE_KINDS = ["added", "removed", "updated"];

const $ = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;
const percent = new Intl.NumberFormat("en", {
  style: "percent",
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
}).format;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function chips(items) {
  return element("span", { className: "items" }, ...items.map((item) => element("bdi", {}, item)));
}

function trend(counts, sizes) {
  const shares = counts.map((count, age) => count / (sizes[age] || 1));
  const highest = Math.max(...shares) || 1;
  const bars = shares.map((share, age) => {
    const bar = element("i", { title: `${number(counts[age])} of ${number(sizes[age])}` });
    bar.style.height = `${(100 * share) / highest}%`;
    return bar;
  });
  const ariaLabel = `from ${percent(shares.at(-1))} to ${percent(shares[0])}`;
  return element("span", { className: "trend", role: "img", ariaLabel }, ...bars.reverse());
}

function showJob(job) {
  $("job").textContent = job.name;
  document.title = `${job.name} · streamjobs`;
  $("key-picker").hidden = !job.keyed;
  if ($("keys").dataset.shown !== JSON.stringify(job.keys)) {
    $("keys").dataset.shown = JSON.stringify(job.keys);
    $("keys").replaceChildren(...job.keys.map((value) => element("option", { value })));
  }
  if (job.keys.length) $("key").placeholder ||= job.keys[0];
  const { min_support, weights, min_length } = $("what-if").elements;
  min_support.placeholder = job.min_support;
  min_length.placeholder = job.min_length;
  weights.placeholder = job.weights.join(", ");
}

function showAnswer({ slide, window, threshold, truncated, total, sizes, itemsets }) {
  $("slide").textContent = number(slide);
  $("transactions").textContent = number(window.transactions);
  $("batches").textContent = number(window.batches);
  $("total").textContent = number(total);
  const rows = itemsets.map(({ items, count, support, counts }) =>
    element(
      "tr",
      {},
      element("td", {}, chips(items)),
      element("td", {}, trend(counts, sizes)),
      element("td", { title: `weighted support ${support}` }, percent(support / window.weight)),
      element("td", { className: "wide" }, number(count)),
    ),
  );
  $("itemsets").replaceChildren(...rows);
  const cut = truncated ? ", raised to stay within the budget" : "";
  $("top-note").textContent = total
    ? `Support of at least ${percent(threshold / window.weight)}${cut}. Trends run from the oldest batch to the newest.`
    : "No itemset meets these settings.";
}

function showChanges(changes) {
  $("changes-card").hidden = !changes;
  if (!changes) return;
  const totals = CHANGE_KINDS.map((kind) => `${number(changes.totals[kind])} ${kind}`);
  $("changes-note").textContent = `Slide ${number(changes.slide)}: ${totals.join(", ")}.`;
  const rows = CHANGE_KINDS.flatMap((className) =>
    changes[className]
      .slice(0, className === "updated" ? CHANGES_SHOWN : CHANGES_SHOWN / 3)
      .map(({ items, count }) =>
        element("li", { className }, chips(items), element("span", { className: "figure" }, number(count))),
      ),
  );
  $("changes").replaceChildren(...rows.slice(0, CHANGES_SHOWN));
}

function alertRow({ items, kind, since, recent, baseline, ratio }) {
  const share = ({ count, transactions }) => percent(count / (transactions || 1));
  const cause =
    kind === "rise"
      ? `rose from ${share(baseline)} to ${share(recent)} of transactions`
      : `reached a support of ${percent(ratio)}`;
  return element("li", { className: "firing" }, chips(items), `${cause} at slide ${number(since)}`);
}

function showAlerts(alerts) {
  $("alerts-card").hidden = !alerts;
  const rows = alerts?.length ? alerts.map(alertRow) : [element("li", { className: "note" }, "None.")];
  $("alerts").replaceChildren(...rows);
}

async function get(path, parameters = []) {
  // From the origin, since fetch refuses an address that was opened with a password in it.
  const address = new URL(`api/${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(address).catch(() => {
    throw new Error("The worker does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function question() {
  const filled = [...new FormData($("what-if"))].filter(([, value]) => value.trim());
  return [...filled, ["limit", TOP_ITEMSETS], ["trend", TREND_BARS]];
}

async function refresh() {
  const job = await get("job");
  showJob(job);
  if (job.keyed && !job.keys.length && !$("key").value) throw new Error("No key has a slide yet.");
  const key = job.keyed ? [["key", $("key").value || $("key").placeholder]] : [];
  const latest = await get("latest", key);
  showChanges(latest.changes);
  showAlerts(latest.alerts);
  showAnswer(await get("query", [...key, ...question()]));
}

let paused = false;
let edited = true;

// One request at a time, so that an old answer never replaces a newer one.
async function follow() {
  for (let due = 0; ; await new Promise((wake) => setTimeout(wake, TYPING_PAUSE_MS))) {
    if (!edited && (paused || document.hidden || performance.now() < due)) continue;
    edited = false;
    const asked = performance.now();
    const problem = await refresh().then(() => "", (error) => error.message);
    $("problem").textContent = problem;
    $("problem").hidden = !problem;
    document.body.classList.toggle("stale", Boolean(problem));
    // A costly question is asked less often, to leave the worker its time.
    due = performance.now() + Math.max(REFRESH_MS, 4 * (performance.now() - asked));
  }
}

for (const type of ["input", "reset"]) addEventListener(type, () => (edited = true));
addEventListener("submit", (event) => event.preventDefault());
$("pause").addEventListener("click", () => ($("pause").ariaPressed = paused = !paused));
follow();
