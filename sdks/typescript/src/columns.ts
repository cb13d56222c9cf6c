/** Arrow columns as JavaScript values. Arrow's own getters round timestamps and leave decimals unscaled. */

import { isAscii } from "node:buffer";

import { type Data, DataType, type Field, IntervalUnit, makeVector, TimeUnit } from "apache-arrow";

import { clientError } from "./errors.js";
import { parseJson } from "./json.js";
import { Interval, Timestamp } from "./values.js";

type Reader = (row: number) => unknown;

const DAY_MILLISECONDS = 86_400_000;
const INFINITY = 2n ** 63n - 1n;
const MINUS_INFINITY = -(2n ** 63n);
const NANOSECONDS = {
  [TimeUnit.SECOND]: 1_000_000_000n,
  [TimeUnit.MILLISECOND]: 1_000_000n,
  [TimeUnit.MICROSECOND]: 1000n,
  [TimeUnit.NANOSECOND]: 1n,
};

/** `data` is a whole column as it was received, and never a slice. */
export function reader(field: Field, data: Data): Reader {
  const read = presentReader(field, data);
  return data.nullCount === 0 ? read : (row) => (data.getValid(row) ? read(row) : null);
}

function presentReader(field: Field, data: Data): Reader {
  const { type } = data;
  const offsets = data.valueOffsets as Int32Array;
  if (DataType.isUtf8(type)) {
    const text = textReader(bytesOf(data), offsets);
    return field.metadata.get("ARROW:extension:name") === "arrow.json" ? (row) => parseJson(text(row)) : text;
  }
  if (DataType.isBinary(type)) {
    const bytes = bytesOf(data);
    return (row) => Buffer.from(bytes.subarray(offsets[row], offsets[row + 1]));
  }
  if (DataType.isInt(type)) {
    const values = data.values as ArrayLike<number | bigint>;
    return (row) => values[row];
  }
  if (DataType.isDecimal(type)) return decimalReader(bytesOf(data), type.bitWidth / 8, type.scale);
  if (DataType.isList(type)) {
    const item = reader(type.valueField, data.children[0]);
    return (row) => {
      const items = [];
      for (let index = offsets[row]; index < offsets[row + 1]; index++) items.push(item(index));
      return items;
    };
  }
  if (DataType.isStruct(type)) {
    const members = type.children.map((child, index) => [child.name, reader(child, data.children[index])] as const);
    return (row) => Object.fromEntries(members.map(([name, read]) => [name, read(row)]));
  }
  const vector = makeVector(data);
  return temporalReader(field.name, data) ?? ((row) => vector.get(row) as unknown);
}

function bytesOf(data: Data): Buffer {
  const { buffer, byteOffset, byteLength } = data.values as Uint8Array;
  return Buffer.from(buffer, byteOffset, byteLength);
}

function textReader(bytes: Buffer, offsets: Int32Array): (row: number) => string {
  if (!isAscii(bytes)) return (row) => bytes.toString("utf8", offsets[row], offsets[row + 1]);
  // A byte is then a character, so one decoding serves the whole column.
  const text = bytes.toString("latin1");
  return (row) => text.slice(offsets[row], offsets[row + 1]);
}

function decimalReader(bytes: Buffer, width: number, scale: number): Reader {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return (row) => {
    let at = (row + 1) * width - 4;
    let unscaled = BigInt(view.getInt32(at, true));
    while ((at -= 4) >= row * width) unscaled = (unscaled << 32n) | BigInt(view.getUint32(at, true));
    if (scale <= 0) return (unscaled * 10n ** BigInt(-scale)).toString();
    const digits = (unscaled < 0n ? -unscaled : unscaled).toString().padStart(scale + 1, "0");
    return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
  };
}

function temporalReader(name: string, data: Data): Reader | undefined {
  const { type } = data;
  const checked = <T extends Date>(date: T) => {
    if (!Number.isNaN(date.getTime())) return date;
    throw clientError("BadValue", `column "${name}" has a value that a Date cannot hold`, "Cast it to TEXT");
  };
  if (DataType.isDate(type)) {
    const values = data.values as Int32Array | BigInt64Array;
    const unit = values instanceof Int32Array ? DAY_MILLISECONDS : 1;
    return (row) => {
      if (values[row] === 2 ** 31 - 1) return "infinity";
      if (values[row] === -(2 ** 31)) return "-infinity";
      const text = checked(new Date(Number(values[row]) * unit)).toISOString();
      return text.slice(0, text.indexOf("T"));
    };
  }
  if (DataType.isInterval(type) && type.unit === IntervalUnit.MONTH_DAY_NANO) {
    const bytes = bytesOf(data);
    return (row) => {
      const [months, days] = [bytes.readInt32LE(row * 16), bytes.readInt32LE(row * 16 + 4)];
      return new Interval({ months, days, microseconds: bytes.readBigInt64LE(row * 16 + 8) / 1000n });
    };
  }
  if (!DataType.isTimestamp(type) && !DataType.isTime(type) && !DataType.isDuration(type)) return undefined;
  const values = data.values as Int32Array | BigInt64Array;
  const microseconds = (row: number) =>
    type.unit === TimeUnit.MICROSECOND ? BigInt(values[row]) : (BigInt(values[row]) * NANOSECONDS[type.unit]) / 1000n;
  if (DataType.isDuration(type)) return (row) => new Interval({ microseconds: microseconds(row) });
  if (DataType.isTime(type)) return (row) => clock(Number(microseconds(row)));
  return (row) => {
    const value = microseconds(row);
    if (value === INFINITY) return "infinity";
    if (value === MINUS_INFINITY) return "-infinity";
    const moment = checked(new Timestamp(value));
    return type.timezone ? moment : withoutZone(moment);
  };
}

function withoutZone(moment: Timestamp): string {
  return (
    moment.toISOString().slice(0, -".000Z".length) + fraction(moment.getUTCMilliseconds() * 1000 + moment.microseconds)
  );
}

function clock(microseconds: number): string {
  const seconds = Math.floor(microseconds / 1e6);
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":") + fraction(microseconds % 1e6);
}

function fraction(microseconds: number): string {
  return microseconds === 0 ? "" : `.${String(microseconds).padStart(6, "0")}`;
}
