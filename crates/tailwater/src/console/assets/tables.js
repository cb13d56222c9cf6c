// The list of tables. Only one page of it is ever in the document.

import { figure, sparkline } from "./charts.js";
import { badge, h, show, tone } from "./dom.js";
import * as format from "./format.js";

const PAGE_ROWS = 25;
/** In the order of their need for attention. */
const STATES = ["error", "retrying", "loading", "paused", "streaming", "detached", "skipped"];
const COLLATOR = new Intl.Collator("en", { numeric: true });
/** Each column's heading, its class, and what sorts first by it. */
const COLUMNS = {
  name: ["Table", "th", () => 0],
  state: ["State", "th", (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state)],
  loaded: ["Rows loaded", "th.number", (a, b) => b.rows_loaded - a.rows_loaded],
  changes: ["Changes", "th.number", (a, b) => b.changes_applied - a.changes_applied],
  rate: ["Throughput", "th.number", (a, b) => b.series.rate - a.series.rate],
  lag: ["Lag", "th.number", (a, b) => b.lag_seconds - a.lag_seconds],
  worker: ["Worker", "th", (a, b) => COLLATOR.compare(a.worker ?? "", b.worker ?? "")],
};

const view = { search: "", state: "", sort: "state", reversed: false, page: 0, open: null };

/** What the list's buttons and its search field do. */
export const actions = {
  search: (text) => Object.assign(view, { search: text.trim().toLowerCase(), page: 0 }),
  state: (state) => Object.assign(view, { state, page: 0 }),
  sort: (sort) => Object.assign(view, { sort, reversed: sort === view.sort && !view.reversed, page: 0 }),
  page: (page) => Object.assign(view, { page: Number(page) }),
  open: (name) => Object.assign(view, { open: view.open === name ? null : name }),
};

/** [state, count] for the states that some table is in. */
export function countStates(tables) {
  const counts = STATES.map((state) => [state, tables.filter((table) => table.state === state).length]);
  return counts.filter(([, count]) => count > 0);
}

export function showTables(tables) {
  const counts = countStates(tables);
  if (view.state && !counts.some(([state]) => state === view.state)) counts.push([view.state, 0]);
  const chip = ([state, count]) =>
    button("state", state, { "aria-pressed": String(state === view.state) }, state || "all", " ", format.count(count));
  show("states", [["", tables.length], ...counts].map(chip));
  if (tables.length === 0) {
    const command = h("code", {}, "tailwater mirror mongodb://localhost:27017 'app.$'");
    return show("tables", h("p.empty", {}, "There are no CDC tables yet. Mirror a database with ", command));
  }

  const matches = (table) => `${table.name} ${table.worker ?? ""}`.toLowerCase().includes(view.search);
  const found = tables.filter((table) => (!view.state || table.state === view.state) && matches(table));
  found.sort((a, b) => (COLUMNS[view.sort][2](a, b) || COLLATOR.compare(a.name, b.name)) * (view.reversed ? -1 : 1));
  view.page = Math.max(0, Math.min(view.page, Math.ceil(found.length / PAGE_ROWS) - 1));
  const page = found.slice(view.page * PAGE_ROWS, (view.page + 1) * PAGE_ROWS);
  const head = h("thead", {}, h("tr", {}, Object.entries(COLUMNS).map(heading)));
  const list = h("table", {}, head, h("tbody", {}, page.map(rows)));
  show(
    "tables",
    h("div.scroll", {}, list),
    found.length === 0 && h("p.empty", {}, "No table matches."),
    found.length > PAGE_ROWS && pager(found.length),
  );
}

function button(action, value, attributes, ...children) {
  return h("button", { type: "button", "data-action": action, "data-value": value, ...attributes }, ...children);
}

function heading([key, [title, tag]]) {
  const descending = (tag === "th.number") !== view.reversed;
  const order = key === view.sort && (descending ? "descending" : "ascending");
  return h(`${tag}.by-${key}`, { "aria-sort": order }, button("sort", key, {}, title));
}

function pager(total) {
  const [first, last] = [view.page * PAGE_ROWS + 1, Math.min((view.page + 1) * PAGE_ROWS, total)];
  return h(
    "div.pager",
    {},
    h("span.quiet", {}, `${format.count(first)}–${format.count(last)} of ${format.count(total)}`),
    button("page", view.page - 1, { disabled: first === 1 }, "Previous"),
    button("page", view.page + 1, { disabled: last === total }, "Next"),
  );
}

function rows(table) {
  const isOpen = table.name === view.open;
  // Without a worker, the counts are not zero but unknown.
  const known = (value) => (table.worker == null ? null : value);
  const trend = (key, text) =>
    h("td.number", {}, h("div.trend", {}, sparkline(table.series, key), h("span", {}, text)));
  const figures = () => [
    h("td.number", {}, progress(table), format.count(known(table.rows_loaded))),
    h("td.number", {}, format.count(known(table.changes_applied))),
    trend("rate", format.rate(table.series.rate)),
    trend("lag", format.duration(table.lag_seconds)),
    h("td.quiet.by-worker", { title: table.worker }, table.worker ?? format.UNKNOWN),
  ];
  const row = h(
    "tr.table",
    {},
    h("td.name", {}, button("open", table.name, { "aria-expanded": String(isOpen), title: table.name }, table.name)),
    h("td", {}, badge(table.state)),
    table.state === "skipped" ? h("td.quiet", { colspan: 5 }, table.last_error) : figures(),
  );
  return isOpen ? [row, details(table)] : row;
}

function progress({ state, rows_loaded: loaded, rows_estimated: estimated }) {
  if (state !== "loading" || !estimated) return null;
  const title = `${format.count(loaded)} of about ${format.counted(estimated, "row")}`;
  return h("progress", { value: Math.min(loaded, estimated), max: estimated, title });
}

function details(table) {
  const left = table.state === "loading" && table.series.rate > 0 && table.rows_estimated - table.rows_loaded;
  const facts = [
    ["Shard", table.shard],
    ["Worker", table.worker],
    ["Last commit", table.last_commit_at && new Date(table.last_commit_at).toLocaleString()],
    ["Load ends in", left > 0 ? `about ${format.duration(left / table.series.rate)}` : null],
  ];
  const fact = ([name, value]) => (value == null ? [] : [h("dt", {}, name), h("dd", {}, value)]);
  const content = h(
    "div.details",
    {},
    h("div", {}, figure("Throughput", table.series, "rate")),
    h("div", {}, figure("Lag", table.series, "lag")),
    h("dl", {}, facts.map(fact)),
    table.last_error && h(`p.message.${tone(table.state)}`, {}, table.last_error),
  );
  return h("tr", {}, h("td", { colspan: Object.keys(COLUMNS).length }, content));
}
