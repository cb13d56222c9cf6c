// Rates and lags over time, from the answers that this page has had.

export const WINDOW_MS = 5 * 60 * 1000;

/** Points of {at, rate, lag}. A value that was not known then is null. */
export class Series {
  points = [];
  #counted = null;

  get rate() {
    return this.points.at(-1)?.rate ?? null;
  }

  add(point) {
    if (this.points.at(-1)?.at >= point.at) return;
    this.points.push(point);
    while (this.points[0].at < point.at - WINDOW_MS) this.points.shift();
  }

  /** Takes counters, or null if they are unknown. One that fell was started again, as by a reload. */
  count(at, counters, lag = null) {
    const before = this.#counted;
    if (before?.at >= at) return;
    let rate = null;
    if (counters && before) {
      const growth = counters.map((now, index) => (now >= before.counters[index] ? now - before.counters[index] : now));
      rate = (1000 * growth.reduce((sum, part) => sum + part)) / (at - before.at);
    }
    if (counters) this.#counted = { at, counters };
    this.add({ at, rate, lag });
  }
}

/** A series for each row that still exists. */
export class Histories {
  #series = new Map();
  #at = null;

  /** Gives each row its `series`. `read` returns a row's name, counters and lag. */
  record({ at, rows }, read) {
    const kept = new Map();
    for (const row of rows) {
      const [name, counters, lag] = read(row);
      row.series = this.#series.get(name) ?? this.#begin(counters);
      row.series.count(at, counters, lag);
      kept.set(name, row.series);
    }
    [this.#series, this.#at] = [kept, at];
  }

  /** A row that was not in the last answer began at zero since. */
  #begin(counters) {
    const series = new Series();
    if (this.#at != null && counters) series.count(this.#at, counters.map(() => 0));
    return series;
  }
}
