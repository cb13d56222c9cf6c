// Uses a node through node-postgres with its defaults. The argument is the database's URL.

const assert = require("node:assert/strict");
const { Pool } = require("pg");

async function main() {
  const pool = new Pool({ connectionString: process.argv[1] });
  const rows = async (query, values) => (await pool.query(query, values)).rows;

  const at = new Date("2024-05-06T07:08:09Z");
  assert.deepEqual(await rows("SELECT * FROM items WHERE id = $1 AND at = $2", [1, at]), [
    { id: "1", price: "2.50", tags: ["a"], at, doc: { k: [1] } },
  ]);
  assert.deepEqual(await rows("SELECT $1::bytea AS b, $2::boolean AS t, $3::int AS n", [Buffer.from([0, 255]), true, null]), [
    { b: Buffer.from([0, 255]), t: true, n: null },
  ]);
  assert.deepEqual(await rows("SELECT id::int AS id FROM items WHERE id = ANY($1::bigint[])", [[2, 9]]), [{ id: 2 }]);
  assert.deepEqual(await rows("SELECT tablename FROM pg_tables WHERE tablename LIKE $1", ["i%"]), [{ tablename: "items" }]);

  const client = await pool.connect();
  await client.query("BEGIN");
  for (const id of [3, 4]) {
    const insert = { name: "insert", text: "INSERT INTO items (id, doc) VALUES ($1, $2)", values: [id, { id }] };
    assert.equal((await client.query(insert)).rowCount, 1);
  }
  await client.query("COMMIT");
  await assert.rejects(client.query("SELECT * FROM nowhere WHERE 1 = $1", [1]), { code: "42P01" });
  client.release();

  assert.deepEqual(await rows("SELECT doc FROM items WHERE doc.id > $1", [3]), [{ doc: { id: 4 } }]);
  await pool.end();
}

main();
