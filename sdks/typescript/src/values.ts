/** The SQL values that JavaScript has no exact type for. */

/** A `Date` that keeps the microseconds too, so that it is the same moment when it goes back as a parameter. */
export class Timestamp extends Date {
  /** The microseconds past the millisecond, from 0 to 999. */
  readonly microseconds: number;

  constructor(epochMicroseconds: bigint) {
    const rest = ((epochMicroseconds % 1000n) + 1000n) % 1000n;
    super(Number((epochMicroseconds - rest) / 1000n));
    this.microseconds = Number(rest);
  }
}

/** The parts are kept apart, since months and days differ in length. */
export class Interval {
  readonly months: number;
  readonly days: number;
  readonly microseconds: bigint;

  constructor({ months = 0, days = 0, microseconds = 0n }: Partial<Interval>) {
    this.months = months;
    this.days = days;
    this.microseconds = microseconds;
  }
}

/** A parameter that is an exact number, such as `new Numeric("12.50")`. */
export class Numeric {
  constructor(readonly digits: string) {}
}
