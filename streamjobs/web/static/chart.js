// Small charts, as SVG that stretches to its box.

import { element, shape } from "./dom.js";
import { clock, number, percent } from "./format.js";

const HEIGHT = 100;

function canvas(width, attributes, ...shapes) {
  const viewBox = `0 0 ${width} ${HEIGHT}`;
  return shape("svg", { viewBox, preserveAspectRatio: "none", role: "img", ...attributes }, ...shapes);
}

function bar(at, share, title, className) {
  const height = Math.max(HEIGHT * share, 3);
  const box = { x: at + 0.06, y: HEIGHT - height, width: 0.88, height, class: className };
  return shape("rect", box, shape("title", {}, title));
}

// A set's share of each batch. `counts` and `sizes` come newest first.
export function trend(counts, sizes) {
  const shares = counts.map((count, age) => count / (sizes[age] || 1));
  const highest = Math.max(...shares) || 1;
  const bars = shares.map((share, age) =>
    bar(shares.length - 1 - age, share / highest, `${number(counts[age])} of ${number(sizes[age])}`),
  );
  const label = `from ${percent(shares.at(-1))} to ${percent(shares[0])}`;
  return canvas(shares.length, { class: "trend", "aria-label": label }, ...bars);
}

const FEWEST_PLACES = 12; // so that the first bars of an alert are not as wide as the chart

// An alert's observed counts as bars, under a line of those expected. It fired at slide `since`.
export function courseChart(course, since, expectedName) {
  const isTimed = course.every(([timeMs]) => timeMs);
  const points = course.map(([timeMs, slide, observed, expected]) => {
    return { when: isTimed ? clock(timeMs) : `slide ${number(slide)}`, slide, observed, expected };
  });
  const highest = Math.max(...points.flatMap(({ observed, expected }) => [observed, expected])) || 1;
  const places = Math.max(points.length, FEWEST_PLACES);
  const first = places - points.length;
  const words = ({ when, observed, expected }) => `${when}: ${number(observed)} observed, ${number(expected)} expected`;
  const bars = points.map((point, at) =>
    bar(first + at, point.observed / highest, words(point), point.slide < since ? "before" : "observed"),
  );
  const steps = points.map(({ expected }, at) => `${at ? "V" : `M${first},`}${HEIGHT * (1 - expected / highest)}h1`);
  const line = shape("path", { d: steps.join(""), class: "expected" });
  const label = `Observed against expected, from ${words(points[0])}, to ${words(points.at(-1))}`;
  return element(
    "figure",
    { class: "course" },
    element(
      "figcaption",
      {},
      element("span", {}, `up to ${number(highest)}`),
      element("span", { class: "legend observed" }, "observed"),
      element("span", { class: "legend expected" }, expectedName),
    ),
    canvas(places, { "aria-label": label }, ...bars, line),
    element("p", {}, points.length > 1 ? `${points[0].when} to ${points.at(-1).when}` : points[0].when),
  );
}
