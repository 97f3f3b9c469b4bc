// The rows as a table, and one at a time.

/** @import { Answers, Cell, Entry, Filter, Page, Query, Row } from "./api.js" */
import { ask } from "./api.js";
import { byId, count, fill, make, withArrows } from "./dom.js";
import { image, shown, verdict } from "./values.js";

/** A longer text is no category, so it is offered as no filter. */
const MOST_FILTER_CHARS = 100;

/**
 * @param {Page} page
 * @param {string} ifEmpty
 * @param {(row: Row, index: number) => void} open
 */
export function drawTable({ columns, rows }, ifEmpty, open) {
  if (rows.length === 0) return fill(byId("rows"), make("p", { class: "empty" }, ifEmpty));
  const lines = rows.map((row, index) => {
    const name = { "data-key": `${row.piece}/${row.place}`, "aria-label": `Open row ${row.number}` };
    const number = make("th", { scope: "row" }, make("button", name, count(row.number)));
    // Selecting text in a cell ends in a click too.
    const onclick = (/** @type {Event} */ event) =>
      (event.target instanceof HTMLButtonElement || getSelection()?.isCollapsed) && open(row, index);
    return make("tr", { onclick }, number, ...row.cells.map((cell) => make("td", {}, inCell(cell))));
  });
  const head = make("thead", {}, make("tr", {}, ...["#", ...columns].map((name) => make("th", {}, name))));
  fill(byId("rows"), make("table", {}, head, withArrows(make("tbody", {}, ...lines), "ArrowUp", "ArrowDown")));
}

/** @param {Cell} cell */
function inCell(cell) {
  if (cell?.kind === "image") return image(cell.text);
  if (cell?.kind === "verdict") return verdict(cell.text);
  return cell && make("div", { class: cell.kind }, cell.text);
}

/** The dialog that shows one row. */
export class RowDialog {
  #dialog = /** @type {HTMLDialogElement} */ (byId("row"));
  /** The query, with the offset of the row that is wanted. @type {Query | undefined} */
  #query;
  #matches = 0;
  /** @type {Answers["row"] | undefined} */
  #row;
  #loading = new AbortController();
  #filterBy;

  /**
   * @param {(offset: number) => void} closed Gets the offset of the row that was open last.
   * @param {(filter: Filter) => void} filterBy
   */
  constructor(closed, filterBy) {
    this.#filterBy = filterBy;
    byId("previous-row").onclick = () => this.#step(-1);
    byId("next-row").onclick = () => this.#step(1);
    byId("close-row").onclick = () => this.#dialog.close();
    byId("as-json").onclick = () => {
      byId("as-json").ariaPressed = String(byId("as-json").ariaPressed !== "true");
      this.#draw();
    };
    this.#dialog.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      // Code that is too wide takes the focus, and scrolls with these keys.
      if (by && !event.altKey && !(event.target instanceof HTMLPreElement)) this.#step(by);
    };
    this.#dialog.onclose = () => this.#query && closed(this.#query.offset);
  }

  /**
   * @param {Query} query
   * @param {number} matches
   * @param {Row} row The one at the query's offset.
   */
  open(query, matches, row) {
    this.#matches = matches;
    fill(byId("cells"));
    this.#dialog.showModal();
    this.#load(query, row);
  }

  /** Closes it without a word, for a page that has gone on to other rows. */
  dismiss() {
    this.#query = undefined;
    this.#dialog.close();
  }

  /** @param {number} by */
  #step(by) {
    const offset = (this.#query?.offset ?? 0) + by;
    if (this.#query && offset >= 0 && offset < this.#matches) this.#load({ ...this.#query, offset });
  }

  /**
   * @param {Query} query
   * @param {Row} [row]
   */
  async #load(query, row) {
    this.#loading.abort();
    const { signal } = (this.#loading = new AbortController());
    this.#query = query;
    try {
      if (!row) {
        const page = await ask("rows", query, signal);
        [row, this.#matches] = [page.rows[0], page.matches];
        if (!row) throw new Error("The dataset has changed, and has no row here now.");
      }
      this.#row = await ask("row", { table: query.table, piece: row.piece, place: row.place }, signal);
      byId("row-title").textContent = `Row ${count(row.number)}`;
      byId("previous-row").ariaDisabled = String(query.offset === 0);
      byId("next-row").ariaDisabled = String(query.offset + 1 >= this.#matches);
      this.#draw();
    } catch (error) {
      if (!signal.aborted) fill(byId("cells"), make("p", { class: "notice error" }, String(error)));
    }
  }

  #draw() {
    if (!this.#row) return;
    const cells = byId("cells");
    // The keys must still reach the dialog once the focused cell is gone.
    if (cells.contains(document.activeElement)) cells.focus();
    if (byId("as-json").ariaPressed === "true") return fill(cells, make("pre", {}, this.#row.json));
    const list = make("dl", {});
    for (const cell of this.#row.cells) {
      list.append(make("dt", {}, cell.name, this.#filterButton(cell)), make("dd", {}, shown(cell.value)));
    }
    fill(cells, list);
  }

  /** @param {Entry} cell */
  #filterButton({ name, value }) {
    if (value.kind !== "text" && (value.kind !== "plain" || /^[[{]/.test(value.content))) return null;
    const test = { [value.kind === "text" ? "is" : "equals"]: value.content };
    const filter = { path: [name], test, label: `${name}: ${value.content}` };
    const button = { title: `Show the rows with this ${name}`, onclick: () => this.#filterBy(filter) };
    return value.content.length <= MOST_FILTER_CHARS && make("button", button, "filter");
  }
}
