// Polls each view by itself, so that one which waits for an election holds no other up.

import { h, show, tone } from "./dom.js";
import * as format from "./format.js";
import { Histories, Series } from "./history.js";
import { findProblems, showApplications, showCluster, showProblems, showSummary } from "./panels.js";
import { actions, showTables } from "./tables.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 30 * 1000;
/** An answer that takes longer than this is worth a word. */
const SLOW_MS = 6 * 1000;
const RUNNING = ["loading", "streaming", "retrying"];

const rows = { nodes: [], shards: [], tables: [], applications: [] };
const answered = new Set();
const failures = new Map();
const histories = { tables: new Histories(), applications: new Histories() };
const totals = new Series();
let token = sessionStorage.getItem("token");
let signIn = null;

const element = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const next = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

function record(topic, answer) {
  if (topic === "tables") {
    answer.rows.forEach((table) => (table.name = format.tableName(table)));
    const counters = (table) => (table.worker == null ? null : [table.rows_loaded, table.changes_applied]);
    histories.tables.record(answer, (table) => [table.name, counters(table), table.lag_seconds]);
    const fold = (values, combine) =>
      values.reduce((all, value) => (value == null ? all : combine(all ?? 0, value)), null);
    const lags = answer.rows.filter((table) => RUNNING.includes(table.state)).map((table) => table.lag_seconds);
    const rate = fold(answer.rows.map((table) => table.series.rate), (a, b) => a + b);
    totals.add({ at: answer.at, rate, lag: fold(lags, Math.max) });
  } else if (topic === "applications") {
    histories.applications.record(answer, (row) => [row.application_name, row.events == null ? null : [row.events]]);
  }
  rows[topic] = answer.rows;
  answered.add(topic);
  show("node", answer.node);
}

function draw(topic) {
  if (topic === "tables" && answered.has(topic)) {
    showSummary(rows.tables, totals);
    showTables(rows.tables);
  }
  showCluster(rows.nodes, rows.shards);
  showApplications(rows.applications);
  const problems = findProblems(rows);
  showProblems(problems);

  const [failure] = failures.values();
  show("outage", failure && h("p.card.message.warn", {}, `What is shown may be out of date: ${failure}`));
  const troubled = problems.reduce((sum, problem) => sum + problem.names.length, 0);
  let health = answered.size < Object.keys(rows).length ? ["idle", "Connecting"] : ["good", "Healthy"];
  if (troubled > 0) health = [tone(problems[0].state), format.counted(troubled, "problem")];
  if (failure) health = ["warn", "Out of touch"];
  show("health", h(`span.badge.${health[0]}`, {}, health[1]));
  document.title = health[0] === "good" ? "Tailwater" : `${health[1]} · Tailwater`;
  document.querySelector("main").hidden = signIn != null;
}

/** Resolves once a token has been typed. */
async function askForToken() {
  show("refusal", token && "That token is wrong.");
  show("health");
  document.querySelector("main").hidden = true;
  element("sign-in").hidden = false;
  element("token").focus();
  await next(element("sign-in"), "submit");
  token = element("token").value.trim();
  sessionStorage.setItem("token", token);
  element("sign-in").reset();
  element("sign-in").hidden = true;
  signIn = null;
}

async function read(topic) {
  for (;;) {
    const sent = token;
    // A header cannot carry other characters, and no token has any.
    const headers = /^[ -~]+$/.test(sent ?? "") ? { Authorization: `Bearer ${sent}` } : {};
    const response = await fetch(`api/${topic}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
      throw new Error("this node does not answer. Any other node's console shows the same cluster.");
    });
    if (response.ok) return response.json();
    if (response.status !== 401) {
      const body = await response.json().catch(() => ({}));
      throw new Error(body.error ?? `the answer was HTTP ${response.status}.`);
    }
    if (sent === token) await (signIn ??= askForToken());
  }
}

async function poll(topic) {
  for (;;) {
    const slow = setInterval(() => {
      if (signIn) return;
      if (!failures.has(topic)) failures.set(topic, "the node is slow to answer.");
      draw(topic);
    }, SLOW_MS);
    try {
      record(topic, await read(topic));
      failures.delete(topic);
    } catch (error) {
      failures.set(topic, error.message);
    }
    clearInterval(slow);
    draw(topic);
    // A second more for each thousand rows bounds both the node's work and this page's memory.
    await sleep(POLL_MS + rows[topic].length);
    if (document.hidden) await next(document, "visibilitychange");
  }
}

element("sign-in").addEventListener("submit", (event) => event.preventDefault());
element("search").addEventListener("input", (event) => {
  actions.search(event.target.value);
  showTables(rows.tables);
});
document.addEventListener("click", (event) => {
  const { action, value } = event.target.closest("[data-action]")?.dataset ?? {};
  if (!action) return;
  actions[action](value);
  showTables(rows.tables);
});
Object.keys(rows).forEach(poll);
