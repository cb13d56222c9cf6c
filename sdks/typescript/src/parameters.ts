import type { MessageInitShape } from "@bufbuild/protobuf";

import { clientError, messageOf } from "./errors.js";
import type { ParameterSchema } from "./generated/tailwater/v1/sql_pb.js";
import { json } from "./json.js";
import { Interval, Numeric, Timestamp } from "./values.js";

/** The value of a `$n` placeholder. A plain object goes as JSON. */
export type Parameter = null | boolean | number | bigint | string | object;

type Encoded = MessageInitShape<typeof ParameterSchema>;

export function encodeAll(values: readonly Parameter[]): Encoded[] {
  return Array.from(values, (value, index) => {
    try {
      return { value: encode(value) };
    } catch (cause) {
      throw clientError("BadValue", `cannot send $${index + 1}: ${messageOf(cause)}`);
    }
  });
}

function encode(value: unknown): Encoded["value"] {
  switch (typeof value) {
    case "boolean":
      return { case: "boolValue", value };
    case "number":
      if (Number.isSafeInteger(value) && !Object.is(value, -0)) return { case: "intValue", value: BigInt(value) };
      return { case: "doubleValue", value };
    case "bigint":
      return fits(64, value) ? { case: "intValue", value } : { case: "numericValue", value: value.toString() };
    case "string":
      return { case: "textValue", value };
    case "object":
      return value === null ? undefined : encodeObject(value);
    default:
      // An `undefined` is more often a slip than a NULL.
      throw new TypeError(`SQL has no value for ${typeof value}`);
  }
}

function encodeObject(value: object): Encoded["value"] {
  if (value instanceof Uint8Array) return { case: "bytesValue", value };
  if (value instanceof Numeric) return { case: "numericValue", value: value.digits };
  if (value instanceof Interval) {
    const { months, days, microseconds } = value;
    if (!fits(32, months) || !fits(32, days) || !fits(64, microseconds)) throw new RangeError("it is too long");
    return { case: "intervalValue", value: { months, days, microseconds } };
  }
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new RangeError("the date is invalid");
    const rest = value instanceof Timestamp ? value.microseconds : 0;
    return { case: "timestampValue", value: BigInt(value.getTime()) * 1000n + BigInt(rest) };
  }
  if (Array.isArray(value)) {
    return { case: "arrayValue", value: { items: Array.from(value, (item) => ({ value: encode(item) })) } };
  }
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return { case: "textValue", value: json(value) };
  throw new TypeError(`SQL has no type for a ${value.constructor.name}`);
}

function fits(bits: number, integer: number | bigint): boolean {
  return BigInt.asIntN(bits, BigInt(integer)) === BigInt(integer);
}
