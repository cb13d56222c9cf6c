// Prints the seconds that a lookup, an insert and each scan take.

import assert from "node:assert";
import { Client } from "tailwater-client";

async function median(inputs, work) {
  const times = [];
  for (const input of inputs) {
    const started = performance.now();
    await work(input);
    times.push((performance.now() - started) / 1000);
  }
  return times.toSorted((a, b) => a - b)[times.length >> 1];
}

async function scan(query) {
  let count = 0;
  for await (const rows of (await client.stream(query)).batches()) count += rows.length;
  assert.equal(count, task.rows);
}

const task = JSON.parse(process.argv[2]);
const client = await Client.connect({ servers: task.server });
const seconds = [
  await median(task.keys, async (key) => assert.equal((await client.execute(task.lookup, [key])).rows.length, 1)),
  await median(task.keys, () => client.execute(task.insert)),
];
for (const query of task.scans) seconds.push(await median([query], scan));
console.log(JSON.stringify(seconds));
client.close();
