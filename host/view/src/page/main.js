// The page's state and its tabs. The state is kept in the address, so that Back and reloading work.

/** @import { Filter, Overview, Page, Query, Table } from "./api.js" */
import { ask, follow, keyOf } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, count, counted, fieldById, fill, make, percent } from "./dom.js";
import { RowDialog, drawTable } from "./rows.js";
import { drawSteps } from "./steps.js";

/** @typedef {Query & {tab: string, showsFilters: boolean}} State */

const POLL_MS = 1000;
const TYPING_MS = 250;
const POLLS_FOR_EACH_EXPLANATION = 3;
const TABS = { rows: "Rows", columns: "Columns", steps: "Steps", dropped: "Dropped", filtered: "Filtered", run: "Run" };

/** @type {Overview} */
let overview;
/** @type {State} */
let state;
/** @type {Page | undefined} */
let page;
/** By the tab of their tables, the states to which the tabs go back. @type {Map<string, State>} */
const lastStates = new Map();
let drawing = new AbortController();
/** The place in the next page that is drawn of the row that gets the focus. @type {number | undefined} */
let rowToFocus;

const dialog = new RowDialog(
  (offset) => {
    rowToFocus = offset % (page?.page_rows ?? 1);
    go({ offset: offset - rowToFocus });
  },
  (filter) => go({ filters: [...without(filter), filter], offset: 0 }),
);

/** @param {string} tab */
function tablesOf(tab) {
  const isLedger = tab === "dropped" || tab === "filtered";
  return overview.tables.filter((table) => table.tab === (isLedger ? tab : "rows"));
}

/**
 * A tab's state before anything is chosen in it.
 * @param {string} tab
 * @returns {State}
 */
function fresh(tab) {
  const [table] = tablesOf(tab);
  return { tab, table: table.name, search: "", filters: [], offset: 0, showsFilters: table.tab !== "rows" };
}

/** @param {State} wanted */
function addressOf(wanted) {
  return `#${encodeURIComponent(JSON.stringify(wanted))}`;
}

function stateInAddress() {
  try {
    /** @type {State} */
    const found = JSON.parse(decodeURIComponent(location.hash.slice(1)));
    const fits = found.tab in TABS && tablesOf(found.tab).some((table) => table.name === found.table);
    return fits ? { ...fresh(found.tab), ...found } : fresh("rows");
  } catch {
    return fresh("rows");
  }
}

/** @param {Partial<State>} change */
function go(change) {
  const address = addressOf({ ...state, ...change });
  if (address !== addressOf(state)) history.pushState(null, "", address);
  navigated();
}

function navigated() {
  const before = state;
  state = stateInAddress();
  lastStates.set(tablesOf(state.tab)[0].tab, state);
  if (before?.tab !== state.tab) byId("charts").scrollTop = 0;
  if (before?.offset !== state.offset || before.table !== state.table) byId("rows").scrollTop = 0;
  if (before?.table !== state.table) ["rows", "charts"].forEach((id) => fill(byId(id)));
  if (before?.search !== state.search || before.table !== state.table) fieldById("search").value = state.search;
  if (state.tab === "run") showExplanation();
  dialog.dismiss();
  draw();
}

/** @param {Filter} filter */
function without(filter) {
  return state.filters.filter((other) => keyOf(other) !== keyOf(filter));
}

/** @param {Filter} filter */
function toggle(filter) {
  const others = without(filter);
  go({ filters: others.length < state.filters.length ? others : [...others, filter], offset: 0 });
}

function draw() {
  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const table = tablesOf(state.tab).find((it) => it.name === state.table);
  if (!table) return navigated();
  drawHeader();
  const browses = state.tab !== "steps" && state.tab !== "run";
  byId("browser").hidden = !browses;
  byId("steps").hidden = state.tab !== "steps";
  byId("run").hidden = state.tab !== "run";
  drawSteps(overview, (tab, step) => {
    const filters = [{ path: ["step"], test: { is: step }, label: `step: ${step}` }];
    return addressOf({ ...fresh(tab), filters });
  });
  report("error");
  if (!browses) return;

  const showsCharts = state.tab === "columns" || state.showsFilters;
  drawToolbar(showsCharts);
  Promise.all([
    follow("rows", state, signal, (answer) => drawPage(answer, table)),
    showsCharts && follow("charts", state, signal, (answer) => drawCharts(answer, state.filters, toggle)),
  ]).catch((error) => signal.aborted || report("error", error.message));
}

/**
 * @param {string} id
 * @param {string} [message] Without one, the earlier message goes.
 */
function report(id, message) {
  byId(id).hidden = !message;
  fill(byId(id), message);
}

function drawHeader() {
  const { name, standing, notices, roots_asked, steps, tables } = overview;
  document.title = `${name} · warpline view`;
  const size = steps.length
    ? `${counted(tables[0].rows, "row")} from ${counted(roots_asked, "root")}`
    : `${count(tables[0].rows)} of ${counted(roots_asked, "row")}`;
  const badge = make("span", { class: `badge ${standing}` }, standing);
  fill(byId("heading"), make("h1", {}, name), make("span", { class: "soft" }, size), badge);
  fill(byId("notices"), ...notices.map((notice) => make("p", { class: "notice" }, notice)));
  const links = Object.entries(TABS).map(([tab, title]) => {
    const [table] = tablesOf(tab);
    if (!table) return null;
    const href = addressOf({ ...(lastStates.get(table.tab) ?? fresh(tab)), tab });
    const link = { href, "data-key": tab, "aria-current": tab === state.tab && "page" };
    return make("a", link, title, table.tab !== "rows" && ` ${count(table.rows)}`);
  });
  fill(byId("tabs"), ...links);
}

/** @param {boolean} showsCharts */
function drawToolbar(showsCharts) {
  const [tables, onlyCharts] = [tablesOf(state.tab), state.tab === "columns"];
  fill(byId("table"), ...tables.map((table) => make("option", { value: table.name }, table.title)));
  fieldById("table").value = state.table;
  byId("table").hidden = tables.length < 2;
  byId("show-filters").hidden = byId("listing").hidden = onlyCharts;
  byId("show-filters").ariaExpanded = String(showsCharts);
  byId("charts").hidden = !showsCharts;
  byId("charts").className = onlyCharts ? "alone" : "";
  /** @type {(filters: Filter[]) => EventListener} */
  const keepOnly = (filters) => () => {
    byId("matches").focus();
    go({ filters, offset: 0 });
  };
  const chips = state.filters.map((filter) => {
    const chip = { class: "chosen", "aria-label": `Remove the filter ${filter.label}`, onclick: keepOnly(without(filter)) };
    return make("button", chip, `${filter.label} ×`);
  });
  fill(byId("filters"), ...chips, chips.length > 1 && make("button", { onclick: keepOnly([]) }, "Remove all"));
}

/**
 * @param {Page} answer
 * @param {Table} table
 */
function drawPage(answer, table) {
  page = answer;
  const { matches, progress, page_rows } = answer;
  const isNarrowed = state.filters.length > 0 || state.search.trim() !== "";
  const found = isNarrowed ? `${count(matches)} of ${counted(table.rows, "row")}` : counted(table.rows, "row");
  const link = make("a", { href: addressOf({ ...state, tab: "rows" }), "data-key": "show" }, "Show them");
  const offersRows = isNarrowed && state.tab === "columns";
  fill(byId("matches"), found, isNarrowed && progress < 1 && `, with ${percent(progress)} searched`, offersRows && ". ", offersRows && link);

  const pages = Math.max(1, Math.ceil((isNarrowed ? matches : table.rows) / page_rows));
  const at = Math.floor(state.offset / page_rows) + 1;
  if (document.activeElement !== byId("page")) fieldById("page").value = String(at);
  fieldById("page").max = String(pages);
  fill(byId("pages"), `of ${count(pages)}`);
  byId("previous-page").ariaDisabled = String(at <= 1);
  byId("next-page").ariaDisabled = String(at >= pages);

  drawTable(answer, whyEmpty(table, progress), (row, index) =>
    dialog.open({ ...state, offset: state.offset + index }, page?.matches ?? matches, row),
  );
  if (rowToFocus !== undefined) byId("rows").querySelectorAll("button")[rowToFocus]?.focus();
  rowToFocus = undefined;
}

/**
 * @param {Table} table
 * @param {number} progress
 */
function whyEmpty(table, progress) {
  if (progress < 1) return "Reading the rows…";
  if (table.rows > 0) return state.offset > 0 ? "There is no such page." : "No row matches.";
  if (overview.standing !== "running") return "There are no such rows.";
  const size = counted(Math.min(overview.roots_in_a_file, overview.roots_asked), overview.steps.length ? "root" : "row");
  return `There are none yet. They appear each time the run has finished a batch file of ${size}, and the tab Run shows its requests meanwhile.`;
}

/** @param {(at: number) => number} choose From the number of the page that is shown, the next one's. */
function turnPage(choose) {
  const size = page?.page_rows ?? 1;
  const wanted = choose(Math.floor(state.offset / size) + 1) || 1;
  go({ offset: (Math.max(1, Math.min(wanted, Number(fieldById("page").max))) - 1) * size });
}

/** Loads it anew, and keeps the place to which it was scrolled. */
function showExplanation() {
  const frame = /** @type {HTMLIFrameElement} */ (byId("run"));
  const top = frame.contentDocument?.documentElement?.scrollTop ?? 0;
  frame.onload = () => frame.contentDocument?.documentElement.scrollTo({ top });
  frame.contentWindow?.location.replace(new URL("explanation", location.href));
}

function listen() {
  let typing = 0;
  onhashchange = navigated;
  byId("search").oninput = () => {
    clearTimeout(typing);
    typing = window.setTimeout(() => go({ search: fieldById("search").value, offset: 0 }), TYPING_MS);
  };
  byId("table").onchange = () => go({ table: fieldById("table").value, filters: [], offset: 0 });
  byId("show-filters").onclick = () => go({ showsFilters: !state.showsFilters });
  byId("previous-page").onclick = () => turnPage((at) => at - 1);
  byId("next-page").onclick = () => turnPage((at) => at + 1);
  byId("page").onchange = () => turnPage(() => Math.floor(Number(fieldById("page").value)));
  onkeydown = (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    byId("search").focus();
  };
}

/** Asks for news for as long as the page is open. */
async function poll() {
  for (let polls = 0; ; polls++) {
    try {
      const latest = await ask("overview", {});
      const isNew = JSON.stringify(latest) !== JSON.stringify(overview);
      overview = latest;
      report("lost");
      if (!state) {
        listen();
        navigated();
      } else {
        if (isNew) draw();
        const isDue = latest.standing === "running" ? polls % POLLS_FOR_EACH_EXPLANATION === 0 : isNew;
        if (state.tab === "run" && isDue) showExplanation();
      }
    } catch (error) {
      const isGone = error instanceof TypeError;
      report("lost", isGone ? "warpline view has ended. Start it again, and open its new address." : String(error));
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

poll();
