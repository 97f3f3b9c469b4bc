// The funnel: how many rows went in and out of each step.

/** @import { Overview, Step } from "./api.js" */
import { barLength, byId, count, counted, fill, make } from "./dom.js";

/**
 * @param {Overview} overview
 * @param {(tab: string, step: string) => string} linkTo The address of a step's dropped or filtered rows.
 */
export function drawSteps({ steps, tables }, linkTo) {
  if (steps.length === 0) {
    const dropped = tables.find((table) => table.tab === "dropped")?.rows ?? 0;
    const outcome = `It has written ${counted(tables[0].rows, "row")} and dropped ${count(dropped)}.`;
    return fill(byId("steps"), make("p", {}, `This job has no steps. ${outcome}`));
  }
  const widest = Math.max(...steps.map((step) => step.rows_out + step.filtered + step.failed));

  /** @param {Step} step */
  function line(step) {
    const parts = Object.entries({ passed: step.rows_out, filtered: step.filtered, failed: step.failed });
    const bars = parts.map(([part, rows]) => make("span", { class: part, "--share": barLength(rows, widest) }));
    const funnel = make("div", { class: "funnel" }, ...bars);
    /** @type {(tab: string, rows: number) => Node | false} */
    const link = (tab, rows) =>
      rows > 0 && make("a", { href: linkTo(tab, step.name), "data-key": tab + step.name }, count(rows));
    const figures = [
      count(step.rows_in),
      count(step.rows_out),
      link("filtered", step.filtered),
      link("dropped", step.failed),
      step.tokens_on_filtered > 0 && count(step.tokens_on_filtered),
    ];
    return make(
      "tr",
      {},
      make("th", { scope: "row" }, make("strong", {}, step.name), make("code", {}, step.summary), funnel),
      ...figures.map((figure) => make("td", { class: "number" }, figure)),
    );
  }

  const titles = [["rows in"], ["rows out", "passed"], ["filtered", "filtered"], ["dropped", "failed"], ["tokens on filtered"]];
  const headings = titles.map(([title, part]) =>
    make("th", { class: "number" }, part && make("span", { class: `key ${part}` }), title),
  );
  const head = make("thead", {}, make("tr", {}, make("th", {}, "step"), ...headings));
  fill(byId("steps"), make("table", {}, head, make("tbody", {}, ...steps.map(line))));
}
