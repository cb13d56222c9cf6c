/** JSON whose integers stay exact: those too large for a `number` are `bigint`. */

import { randomUUID } from "node:crypto";

/** Starts a string that stands in for an integer. No data can hold it by chance. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
/** Spelled out, this is several times faster in V8 than `\d{16}`. */
const LONG_DIGITS = new RegExp("\\d".repeat(16));
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?\d+$/;

export function parseJson(text: string): unknown {
  if (!LONG_DIGITS.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  if (marked.length === text.length) return JSON.parse(text);
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** A value's JSON text, to give as a parameter. Unlike `JSON.stringify`, it takes a `bigint`. */
export function json(value: unknown): string {
  const text = JSON.stringify(value ?? null, (_, item: unknown) => {
    if (typeof item === "number" && !Number.isFinite(item)) throw new RangeError(`JSON cannot hold ${item}`);
    return typeof item === "bigint" ? `${MARK}${item}` : item;
  });
  return text.replace(MARKED, "$1");
}
