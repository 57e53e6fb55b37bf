// How fresh the page is, and what the job is setting aside.

import { $, element, show, tell } from "./dom.js";
import { ago, clock, counted, now, number, setClock } from "./format.js";

const SILENCE_MS = 4000; // without an answer from the worker
const UNREAD_MS = 10_000; // without the worker reading the job's topics
const STUCK_MS = 30_000; // without a commit, while something waits
const BEHIND_OFFSETS = 10_000;
const ONGOING_MS = 300_000; // since the last message was set aside

let status = null;
let askedAt = null; // of the oldest request since the last answer
let refusal = null;
let pausedAt = null;

export function noteAsking() {
  askedAt ??= performance.now();
}

export function noteRefusal(error) {
  refusal = error.message;
}

export function noteStatus(answer) {
  const [wasSlow, wasRefused, wasHindered] = [silence(), refusal, hindrance()];
  [status, askedAt, refusal] = [answer, null, null];
  setClock(answer.now);
  if (answer.set_aside) showSetAside(answer.set_aside);
  showHealth();
  return { wasSlow, hasRecovered: wasRefused || (wasHindered && !hindrance()) };
}

export function notePause(isPaused) {
  [pausedAt, askedAt] = [isPaused ? now() : null, null];
  showHealth();
}

function silence() {
  const isSilent = askedAt !== null && performance.now() - askedAt > SILENCE_MS;
  return refusal ?? (isSilent ? "The worker does not answer." : null);
}

function hindrance() {
  if (!status) return null;
  const { problem, read_at, backlog } = status;
  if (problem) return `The worker is held up: ${problem}.`;
  if (read_at && status.now - read_at > UNREAD_MS) return "The worker is not getting through to the job's topics.";
  if (backlog && status.now - backlog.moved_at > STUCK_MS) {
    return `Input is waiting, and no worker has taken any since ${clock(backlog.moved_at)}.`;
  }
  return null;
}

function freshness(fault) {
  if (pausedAt) return ["paused", `Paused at ${clock(pausedAt)}`];
  if (fault) return ["stale", "Stale"];
  if (!status?.read_at) return ["waiting", status ? "Catching up…" : "Connecting…"];
  const waiting = status.backlog ? status.backlog.input + status.backlog.chunks : 0;
  if (waiting > BEHIND_OFFSETS) return ["behind", `Behind by about ${number(waiting)} messages`];
  return ["live", `Live at ${clock(status.read_at)}`];
}

export function showHealth() {
  const fault = pausedAt ? null : (silence() ?? hindrance());
  const [state, text] = freshness(fault);
  document.body.dataset.state = state;
  show($("freshness"), text);
  const since = status?.read_at ? ` What you see may be stale: it was last checked at ${clock(status.read_at)}.` : "";
  // A time that ticks would have a screen reader repeat the notice.
  tell($("problem"), fault && (silence() || status.now - status.read_at > UNREAD_MS ? fault + since : fault));
}

function showSetAside({ reasons, complete }) {
  const isOngoing = reasons.some(({ last_at }) => now() - last_at < ONGOING_MS);
  $("set-aside-card").hidden = !reasons.length;
  $("set-aside-card").classList.toggle("ongoing", isOngoing);
  show($("set-aside-title"), isOngoing ? "Messages are being set aside" : "Messages set aside earlier");
  const rows = reasons.map(({ reason, count, last_at, detail }) =>
    element(
      "li",
      { "data-id": reason },
      element("b", {}, reason),
      element("span", {}, `${complete ? "" : "at least "}${counted(count, "message")}`),
      element("span", { class: "note" }, `last at ${clock(last_at)}, ${ago(last_at)}`),
      element("bdi", { class: "note detail" }, detail),
    ),
  );
  show($("set-aside"), ...rows);
  show($("set-aside-note"), "By all workers. They are in the job's dead-letter topic, and in no result.");
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  show($("footer"), `${reasons.length ? "" : "No message has been set aside. "}Times are in ${zone}.`);
}
