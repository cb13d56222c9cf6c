const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const UNKNOWN = "–";

export function count(number) {
  return number == null ? UNKNOWN : WHOLE.format(number);
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function rate(perSecond) {
  return perSecond == null ? UNKNOWN : `${SHORT.format(Math.ceil(perSecond))}/s`;
}

export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), 4);
  return `${(number / 1024 ** power).toFixed(power > 1 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** As a statement would spell it. */
export function tableName({ table_schema: schema, table_name: name }) {
  const spelled = (part) => (/^[a-z_][a-z0-9_]*$/.test(part) ? part : `"${part.replaceAll('"', '""')}"`);
  return schema === "public" ? spelled(name) : `${spelled(schema)}.${spelled(name)}`;
}
