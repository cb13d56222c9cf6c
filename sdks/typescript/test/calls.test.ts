import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { getEventListeners } from "node:events";
import { test } from "node:test";

import { Client, type RowStream, TailwaterError } from "tailwater-client";

import { client, given, newTable } from "./nodes.ts";

const ENDLESS = "SELECT count(*) FROM generate_series(1, 9000000000000000) AS s(n) WHERE n % 7 = 9";
const ENDLESS_ROWS = "SELECT * FROM generate_series(1, 9000000000000000)";

async function count(stream: RowStream | Promise<RowStream>): Promise<number> {
  let rows = 0;
  for await (const batch of (await stream).arrowBatches()) rows += batch.numRows;
  return rows;
}

test("a script gives its last result and all notices", async () => {
  const { rows, notices, settings } = await client.execute(
    "ROLLBACK; SELECT 1; SET max_staleness = '5s'; SELECT 2 AS n",
  );
  assert.deepEqual([rows, notices.length], [[{ n: 2n }], 1]);
  assert.deepEqual((await client.execute("SHOW max_staleness")).arrays(), [["off"]]);
  assert.deepEqual((await client.execute("SHOW max_staleness", [], { settings })).arrays(), [["5s"]]);
  await assert.rejects(count(client.stream("SELECT 1; SELECT 2")), /one result/);
});

test("a million rows stream whole", async () => {
  const stream = await client.stream<{ n: bigint; text: string }>(
    "SELECT n, 'row ' || n AS text FROM generate_series(1, 1000000) s(n)",
  );
  let sum = 0n;
  for await (const { n, text } of stream) if (text === `row ${n}`) sum += n;
  assert.deepEqual([sum, stream.rowCount], [500_000_500_000n, 1_000_000]);
});

test("a row or an error of any size arrives", async () => {
  const { rows } = await client.execute("SELECT repeat('é', n) AS s FROM (VALUES (3000000), (1)) t(n)");
  assert.ok(rows[0].s === "é".repeat(3_000_000) && rows[1].s === "é");
  await assert.rejects(client.execute("SELECT 1", [], { settings: { ["é".repeat(100_000)]: "1" } }), {
    kind: "Invalid",
  });
  await assert.rejects(client.execute("SELECT $1", ["x".repeat(17 << 20)]), { kind: "LimitExceeded" });
});

test("errors are typed, also after some rows", async () => {
  await assert.rejects(client.execute("SELEC 1"), TailwaterError);
  await assert.rejects(client.stream("SELECT * FROM nowhere"), { kind: "NotFound", sqlstate: "42P01", requestId: /-/ });
  const stream = await client.stream("SELECT 1 / (500000 - n) FROM generate_series(1, 1000000) s(n)");
  await assert.rejects(count(stream), { kind: "BadValue" });
  await assert.rejects(count(stream), /before its end/);
});

test("a write applies once under its id", async () => {
  const [table, requestId] = [await newTable("n INT"), randomUUID()];
  const insert = async () => (await client.execute(`INSERT INTO ${table} VALUES (1)`, [], { requestId })).rowCount;
  assert.deepEqual([await insert(), await insert()], [1, 1]);
  assert.deepEqual((await client.execute(`SELECT n FROM ${table}`)).rows, [{ n: 1 }]);
});

test("a deadline bounds the statement and its rows", async () => {
  await assert.rejects(client.execute(ENDLESS, [], { timeoutMs: 100 }), { kind: "Timeout" });
  await assert.rejects(count(client.stream(ENDLESS_ROWS, [], { timeoutMs: 500 })), { kind: "Timeout" });
  assert.equal((await client.execute("SELECT 1", [], { timeoutMs: Infinity })).rowCount, 1);
});

test("a call is cancelled by its signal, by leaving its loop, or by closing", async () => {
  const signal = AbortSignal.timeout(100);
  for (const sql of [ENDLESS, "SELECT 1"])
    await assert.rejects(client.execute(sql, [], { signal }), { kind: "Cancelled" });

  const lasting = new AbortController().signal;
  const stream = await client.stream(ENDLESS_ROWS, [], { signal: lasting });
  for await (const row of stream) if (Object.values(row)[0] === 3n) break;
  await assert.rejects(count(stream), /before its end/);
  await client.execute("SELECT 1", [], { signal: lasting });
  assert.deepEqual(getEventListeners(lasting, "abort"), []);

  const other = await Client.connect({ servers: given("PLAIN_NODE") });
  setTimeout(() => other.close(), 100);
  for (const sql of [ENDLESS, "SELECT 1"]) await assert.rejects(other.execute(sql), /is closed/);
});

test("the end of a using block closes a client and a stream", async () => {
  let escaped;
  {
    using scoped = await Client.connect({ servers: given("PLAIN_NODE") });
    await using stream = await client.stream(ENDLESS_ROWS);
    escaped = { scoped, stream };
  }
  await assert.rejects(escaped.scoped.execute("SELECT 1"), /is closed/);
  await assert.rejects(count(escaped.stream), /before its end/);
});

test("calls run at once", async () => {
  const numbers = Array.from({ length: 32 }, (_, n) => BigInt(n));
  const results = await Promise.all(numbers.map((n) => client.execute("SELECT $1 AS n", [n])));
  assert.deepEqual(
    results.map(({ rows }) => rows[0].n),
    numbers,
  );
});

test("tokens and TLS", async () => {
  const [servers, token, tlsCa] = [given("SECURE_NODE"), given("TOKEN"), given("AUTHORITY")];
  const full = await Client.connect({ servers, token, tlsCa });
  const [{ address, role, state, leadsCatalog }] = (await full.clusterStatus()).nodes;
  assert.deepEqual([address, role, state, leadsCatalog], [servers, "all", "up", true]);
  await full.undrain(servers);
  const reader = await Client.connect({ servers, token: given("READ_TOKEN"), tlsCa });
  for (const change of ["drain", "undrain", "remove"] as const) {
    await assert.rejects(reader[change](servers), { kind: "PermissionDenied" });
  }
  await assert.rejects(Client.connect({ servers, token: "wrong", tlsCa }), { kind: "Unauthenticated" });
  for (const untrusting of [given("OTHER_AUTHORITY"), undefined]) {
    const refused = Client.connect({ servers: `https://${servers}`, token, tlsCa: untrusting });
    await assert.rejects(refused, { kind: "Unavailable", message: /certificate/ });
  }
});

test("bad options are refused", async () => {
  for (const options of [{ servers: "localhost" }, { servers: [] }, { token: "a\n" }, { tlsCa: "package.json" }]) {
    await assert.rejects(Client.connect({ servers: given("PLAIN_NODE"), ...options }), { kind: "Invalid" });
  }
});

test("a frozen node cuts a stream off and is passed over", async () => {
  const both = await Client.connect({ servers: [given("DOOMED_NODE"), given("PLAIN_NODE")] });
  const stream = await both.stream(ENDLESS_ROWS);
  process.kill(Number(given("DOOMED_PID")), "SIGSTOP");
  await assert.rejects(count(stream), { kind: "Unavailable" });
  assert.equal((await both.clusterStatus()).nodes[0].address, given("PLAIN_NODE"));
});
