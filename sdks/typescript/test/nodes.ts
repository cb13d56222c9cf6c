/** These tests run against the nodes that cluster-tests/tests/cluster/clients/suite.rs starts. */

import { randomUUID } from "node:crypto";

import { Client } from "tailwater-client";

export function given(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new Error(`${name} is not set. Run these tests with ./dev test clients::typescript`);
  return value;
}

/** Left open, since an idle client must not keep a process alive. */
export const client = await Client.connect({ servers: given("PLAIN_NODE") });

export async function newTable(columns: string): Promise<string> {
  const name = `t_${randomUUID().replaceAll("-", "")}`;
  await client.execute(`CREATE TABLE ${name} (${columns})`);
  return name;
}
