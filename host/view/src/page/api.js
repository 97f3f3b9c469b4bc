// What the server sends, and how it is asked.

/**
 * @typedef {{name: string, tab: string, title: string, rows: number}} Table
 * @typedef {{name: string, summary: string, rows_in: number, rows_out: number, filtered: number,
 *   failed: number, tokens_on_filtered: number}} Step
 * @typedef {{name: string, standing: string, notices: string[], roots_asked: number,
 *   roots_in_a_file: number, tables: Table[], steps: Step[], version: string}} Overview
 *
 * @typedef {{kind: string, text: string} | null} Cell
 * @typedef {{piece: string, place: number, number: number, cells: Cell[]}} Row
 * @typedef {{columns: string[], rows: Row[], page_rows: number, matches: number, progress: number}} Page
 *
 * @typedef {{name: string, value: Shown}} Entry
 * @typedef {{kind: "null"}
 *   | {kind: "plain" | "text" | "remark" | "image", content: string}
 *   | {kind: "code", content: {language: string, text: string}}
 *   | {kind: "chat", content: {role: string, parts: Entry[]}[]}
 *   | {kind: "scores", content: {name: string, score: string, reason: string}[]}
 *   | {kind: "verdict", content: {verdict: string, details: Entry[]}}
 *   | {kind: "list", content: Shown[]}
 *   | {kind: "object", content: Entry[]}} Shown
 *
 * @typedef {(string | null)[]} Path
 * @typedef {{label: string, count: number, test: unknown}} Bar
 * @typedef {{path: Path, title: string, caption: string, total: number, is_histogram: boolean, bars: Bar[],
 *   null: Bar | null}} Chart
 * @typedef {{charts: Chart[], leaves_out_fields: boolean, progress: number}} Charts
 *
 * @typedef {{path: Path, test: unknown, label: string}} Filter
 * @typedef {{table: string, search: string, filters: Filter[], offset: number}} Query
 *
 * @typedef {{overview: Overview, rows: Page, row: {cells: Entry[], json: string}, charts: Charts}} Answers
 */

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, request, signal) {
  const response = await fetch(`${route}?${encodeURIComponent(JSON.stringify(request))}`, { signal });
  if (!response.ok) throw new Error((await response.text()) || response.statusText);
  return response.json();
}

/**
 * Asks until the server has read every row, and draws each answer on the way.
 * @template {"rows" | "charts"} Route
 * @param {Route} route
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(answer: Answers[Route]) => void} draw
 */
export async function follow(route, query, signal, draw) {
  for (let progress = 0; progress < 1; ) {
    const answer = await ask(route, query, signal);
    draw(answer);
    progress = answer.progress;
  }
}

/**
 * What tells one filter from another.
 * @param {Filter} filter
 */
export function keyOf({ path, test }) {
  return JSON.stringify([path, test]);
}
