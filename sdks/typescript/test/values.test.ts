import assert from "node:assert/strict";
import { test } from "node:test";

import { Interval, json, Numeric, type Parameter, Timestamp } from "tailwater-client";

import { client, newTable } from "./nodes.ts";

const ID = "123e4567-e89b-12d3-a456-426614174000";
const LONG = "123456789012345678901234567890123456789012345.678900";

const CASES: [columnType: string, literal: string, value: Parameter][] = [
  ["BOOLEAN", "true", true],
  ["SMALLINT", "-32768", -32768],
  ["BIGINT", "9223372036854775807", 2n ** 63n - 1n],
  ["REAL", "0.25", 0.25],
  ["DOUBLE PRECISION", "'-Infinity'", -Infinity],
  ["NUMERIC(30, 4)", "-12345678901234567890123456.7890", "-12345678901234567890123456.7890"],
  ["NUMERIC(5, 4)", "-0.005", "-0.0050"],
  ["NUMERIC", `'${LONG}'`, LONG],
  ["NUMERIC", "'NaN'", "NaN"],
  ["TEXT", "'\ufeffit''s é'", "\ufeffit's é"],
  ["BYTEA", String.raw`'\x00ff'`, Buffer.from([0, 255])],
  ["DATE", "'1969-12-31'", "1969-12-31"],
  ["DATE", "'infinity'", "infinity"],
  ["TIME", "'23:59:58.000456'", "23:59:58.000456"],
  ["TIME", "'24:00:00'", "24:00:00"],
  ["TIMESTAMP", "'1969-12-31 23:59:58.123456'", "1969-12-31T23:59:58.123456"],
  ["TIMESTAMPTZ", "'1970-01-01 01:59:58.123456+02'", new Timestamp(-1_876_544n)],
  ["TIMESTAMPTZ", "'-infinity'", "-infinity"],
  ["INTERVAL", "'14 months -3 days 1.5 seconds'", new Interval({ months: 14, days: -3, microseconds: 1_500_000n })],
  ["UUID", `'${ID}'`, ID],
  [
    "JSON",
    `'{"a": [9007199254740993, "9007199254740993", 0.1234567890123456]}'`,
    { a: [2n ** 53n + 1n, "9007199254740993", 0.1234567890123456] },
  ],
  ["INTEGER[]", "ARRAY[1, NULL]", [1, null]],
  ["TEXT[]", "'{}'", []],
  ["NUMERIC(5, 2)[]", "ARRAY[1.5, -20]", ["1.50", "-20.00"]],
  ["NUMERIC[]", `'{1.50,${LONG}}'`, ["1.50", LONG]],
  ["UUID[]", `ARRAY['${ID}']`, [ID]],
  ["INTERVAL[]", "ARRAY[INTERVAL '1 day', NULL]", [new Interval({ days: 1 }), null]],
];

for (const [columnType, literal, value] of CASES) {
  test(`${columnType} ${literal} is the same from a literal and from a parameter`, async () => {
    const table = await newTable(`n INT, v ${columnType}`);
    await client.execute(`INSERT INTO ${table} VALUES (1, ${literal})`);
    assert.equal((await client.execute(`INSERT INTO ${table} VALUES (2, $1), (3, $2)`, [value, null])).rowCount, 2);
    const result = await client.execute(`SELECT v FROM ${table} ORDER BY n`);
    assert.deepEqual(result.rows, [{ v: value }, { v: value }, { v: null }]);
  });
}

test("other spellings of a parameter", async () => {
  const pairs: [Parameter, unknown][] = [
    [7, 7n],
    [-0, -0],
    [2n ** 64n, "18446744073709551616"],
    [new Numeric("-1.50"), "-1.50"],
    [new Date(-1), new Timestamp(-1000n)],
    [
      [1, 2.5],
      [1, 2.5],
    ],
    [json([1n]), "[1]"],
    ["'; DROP TABLE t; --", "'; DROP TABLE t; --"],
  ];
  for (const [value, returned] of pairs) {
    assert.deepEqual((await client.execute("SELECT $1", [value])).arrays(), [[returned]]);
  }
});

test("a bad parameter is named", async () => {
  const tooLong = new Interval({ days: 2 ** 31 });
  for (const value of [undefined, new Map(), new Date(NaN), { a: NaN }, [1, "a"], new Numeric("1,5"), tooLong]) {
    await assert.rejects(client.execute("SELECT $1, $2", [1, value as Parameter]), {
      kind: "BadValue",
      message: /\$2/,
    });
  }
});

test("any column name is a value, and Arrow has every column", async () => {
  const result = await client.execute(
    `SELECT named_struct('a', 1.5::NUMERIC(2, 1)) AS "__proto__", 'x' AS constructor`,
  );
  assert.deepEqual(Object.entries(result.rows[0]), [
    ["__proto__", { a: "1.5" }],
    ["constructor", "x"],
  ]);
  assert.deepEqual([result.toArrow().numRows, result.toArrow().numCols], [1, 2]);
  const empty = await client.execute("SELECT 1 AS n WHERE false");
  assert.deepEqual([empty.columns, empty.rows, empty.toArrow().numRows], [["n"], [], 0]);
});
