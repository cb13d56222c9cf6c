// Everything around the list of tables: totals, nodes and shards, problems and applications.

import { figure, sparkline, stack } from "./charts.js";
import { badge, h, show, tone } from "./dom.js";
import * as format from "./format.js";
import { countStates } from "./tables.js";

const MAX_PROBLEMS = 5;
const MAX_NAMES = 3;
const HIGH_LAG_SECONDS = 60;

export function showSummary(tables, totals) {
  const counts = countStates(tables);
  const loading = tables.filter((table) => table.state === "loading");
  const sum = (read) => loading.reduce((total, table) => total + read(table), 0);
  const expected = sum((table) => Math.max(table.rows_estimated ?? 0, table.rows_loaded));
  const loaded = expected > 0 && `loads ${Math.floor((100 * sum((table) => table.rows_loaded)) / expected)}% done`;
  const legend = counts.map(([state, count]) => h(`span.${tone(state)}`, {}, `${format.count(count)} ${state}`));
  show(
    "summary",
    h(
      "section.card",
      {},
      h("h3", {}, "Tables", h("span.quiet", {}, loaded)),
      h("p.figure", {}, format.count(tables.length)),
      stack(counts.map(([state, count]) => [tone(state), count])),
      h("p.legend", {}, legend),
    ),
    h("section.card", {}, figure("Rows and changes", totals, "rate")),
    h("section.card", {}, figure("Longest lag", totals, "lag")),
  );
}

export function showCluster(nodes, shards) {
  const card = (node) => {
    const held = shards.filter((shard) => shard.replicas.split(",").includes(node.node));
    const led = held.filter((shard) => shard.leader === node.node);
    const tables = led.reduce((sum, shard) => sum + shard.tables, 0);
    const facts = [
      node.role === "all" ? `v${node.version}` : `${node.role} v${node.version}`,
      node.role !== "coordinator" && `leads ${format.counted(led.length, "shard")}, ${format.counted(tables, "table")}`,
    ];
    const catalog = node.leads_catalog && h("span.shard.leader", { title: "Leads the catalog" }, "catalog");
    return h(
      `section.card.node.${tone(node.state)}`,
      {},
      h("h3", {}, h("span.name", { title: node.node }, node.node), badge(node.state)),
      h("p.quiet", {}, facts.filter(Boolean).join(" · ")),
      h("p.shards", {}, held.map((shard) => replica(shard, node)), catalog),
    );
  };
  show("cluster", nodes.map(card));
}

function replica(shard, { node }) {
  const kind = shard.leader == null ? "leaderless" : shard.leader === node ? "leader" : "follower";
  const facts = [kind, format.counted(shard.tables, "table")];
  if (shard.leader) facts.push(format.bytes(shard.bytes), !shard.settled && "moving");
  return h(`span.shard.${kind}`, { title: `Shard ${shard.shard}: ${facts.filter(Boolean).join(", ")}` }, shard.shard);
}

/** What needs attention, the worst first, with all that share a cause together. */
export function findProblems({ nodes, shards, tables, applications }) {
  const problems = new Map();
  const add = (state, name, message) => {
    if (!problems.has(state + message)) problems.set(state + message, { state, message, names: [] });
    problems.get(state + message).names.push(name);
  };
  for (const node of nodes.filter((node) => node.state === "down")) {
    add("down", node.node, `It does not answer. Start it again, or forget it: tailwater cluster remove ${node.node}`);
  }
  for (const shard of shards.filter((shard) => shard.leader == null)) {
    add("electing", `shard ${shard.shard}`, "There will be a leader once a majority of the replicas are in touch.");
  }
  for (const row of [...tables, ...applications].filter((row) => row.last_error)) {
    if (!["error", "retrying", "running", "quiescing"].includes(row.state)) continue;
    add(row.state === "error" ? "error" : "retrying", row.name ?? row.application_name, row.last_error);
  }
  for (const table of tables.filter((table) => table.state === "streaming" && table.lag_seconds > HIGH_LAG_SECONDS)) {
    add("behind", table.name, "Over a minute behind. If that lasts, the worker or the source is overloaded.");
  }
  return [...problems.values()].sort((a, b) => (tone(b.state) === "bad") - (tone(a.state) === "bad"));
}

export function showProblems(problems) {
  const item = ({ state, names, message }) => {
    const others = names.length > MAX_NAMES ? ` and ${format.count(names.length - MAX_NAMES)} more` : "";
    const who = h("strong", {}, names.slice(0, MAX_NAMES).join(", ") + others);
    return h("li", {}, badge(state), h("div", {}, who, h("p.message", {}, message)));
  };
  const hidden = problems.length - MAX_PROBLEMS;
  const more = hidden > 0 && h("p.quiet", {}, `${format.count(hidden)} more. Open a table below to see its cause.`);
  const list = h("ul", {}, problems.slice(0, MAX_PROBLEMS).map(item));
  show("problems", problems.length > 0 && h("section.card", {}, h("h2", {}, "Needs attention"), list, more));
}

export function showApplications(applications) {
  const row = ({ application_name: name, state, events, series, sources, targets, worker }) =>
    h(
      "tr",
      {},
      h("td.name", { title: name }, name),
      h("td", {}, badge(state)),
      h("td.quiet", { title: `${sources} → ${targets}` }, `${sources} → ${targets}`),
      h("td.number", {}, format.count(events)),
      h("td.number", {}, h("div.trend", {}, sparkline(series, "rate"), h("span", {}, format.rate(series.rate)))),
      h("td.quiet.by-worker", { title: worker }, worker ?? format.UNKNOWN),
    );
  const headings = [
    ["th.by-application", "Application"],
    ["th.by-state", "State"],
    ["th", "Flow"],
    ["th.number.by-changes", "Events"],
    ["th.number.by-rate", "Throughput"],
    ["th.by-worker", "Worker"],
  ];
  const head = h("thead", {}, h("tr", {}, headings.map(([tag, title]) => h(tag, {}, title))));
  const list = h("div.scroll", {}, h("table", {}, head, h("tbody", {}, applications.map(row))));
  show("applications", applications.length > 0 && h("section.card", {}, h("h2", {}, "Applications"), list));
}
