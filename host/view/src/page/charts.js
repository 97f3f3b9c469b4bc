// Each column's distribution. Every bar is a button that filters the rows.

/** @import { Bar, Chart, Charts, Filter } from "./api.js" */
import { keyOf } from "./api.js";
import { barLength, byId, count, fill, make, percent, withArrows } from "./dom.js";
import { blankness, visible } from "./values.js";

/**
 * @param {Charts} answer
 * @param {Filter[]} filters
 * @param {(filter: Filter) => void} toggle
 */
export function drawCharts({ charts, leaves_out_fields, progress }, filters, toggle) {
  const chosen = new Set(filters.map(keyOf));
  const extent = progress < 1 ? `These count ${percent(progress)} of the rows so far.` : "These count all rows.";
  fill(
    byId("charts"),
    make("p", { class: "soft" }, charts.length ? `${extent} Choose bars to filter.` : "There are no rows."),
    ...charts.map((chart) => card(chart, chosen, toggle)),
    leaves_out_fields && make("p", { class: "soft" }, "The columns have more fields than can be drawn."),
  );
}

/**
 * @param {Chart} chart
 * @param {Set<string>} chosen
 * @param {(filter: Filter) => void} toggle
 */
function card(chart, chosen, toggle) {
  const all = chart.null ? [...chart.bars, chart.null] : chart.bars;
  const { total } = chart;
  const tallest = Math.max(...chart.bars.map((bar) => bar.count));

  /**
   * @param {Bar} bar
   * @param {number} longest
   */
  function button(bar, longest) {
    const filter = { path: chart.path, test: bar.test, label: `${chart.title}: ${blankness(bar.label) ?? bar.label}` };
    const words = `${bar.label}: ${count(bar.count)}, ${percent(bar.count / total)}`;
    return make("button", {
      "data-key": keyOf(filter),
      "aria-pressed": chosen.has(keyOf(filter)),
      "aria-label": words,
      title: words,
      "--share": barLength(bar.count, longest),
      onclick: () => toggle(filter),
    });
  }

  /** @param {Bar} bar */
  function category(bar) {
    const isRemark = bar === chart.null || !bar.label.trim();
    const line = button(bar, total);
    line.append(
      make("span", isRemark ? { class: "null" } : {}, blankness(bar.label) ?? visible(bar.label).replaceAll("\n", "↵")),
      make("span", {}, count(bar.count)),
      make("span", { class: "soft" }, percent(bar.count / total)),
    );
    return line;
  }

  const listed = chart.is_histogram ? all.slice(chart.bars.length) : all;
  const ends = new Set([chart.bars[0]?.label, chart.bars.at(-1)?.label]);
  const histogram = () => make("div", { class: "histogram" }, ...chart.bars.map((bar) => button(bar, tallest)));
  const list = () => make("div", { class: "categories", "data-key": chart.title }, ...listed.map(category));
  return make(
    "section",
    { class: "chart", "aria-label": chart.title },
    make("h3", {}, chart.title),
    make("p", { class: "soft" }, chart.caption, chart.path.includes(null) && ", over the items of all lists"),
    chart.is_histogram && withArrows(histogram(), "ArrowLeft", "ArrowRight"),
    chart.is_histogram && make("div", { class: "axis" }, ...[...ends].map((end) => make("span", {}, end))),
    listed.length > 0 && withArrows(list(), "ArrowUp", "ArrowDown"),
  );
}
