/** A result that is held whole, and one that is read as it arrives. */

import { type RecordBatch, Schema, Table } from "apache-arrow";

import { reader } from "./columns.js";
import { clientError } from "./errors.js";
import { decode, type Event } from "./events.js";

/** Values by column name. Of columns that share a name, the last is kept. */
export type Row = Record<string, unknown>;

abstract class Outcome {
  /** It has no fields if the statement has no result. */
  schema: Schema = new Schema([]);
  readonly notices: string[] = [];
  /** What the last statement to end did, as Postgres puts it: `SELECT 3`, `INSERT 0 1`. */
  tag = "";
  /** The settings in effect at the end. Give them to the next call to carry a `SET` over. */
  settings: Record<string, string> = {};

  get columns(): string[] {
    return this.schema.fields.map((field) => field.name);
  }

  /** How many rows the statement returned or wrote, once it has ended and if its tag says. */
  get rowCount(): number | undefined {
    const count = / (\d+)$/.exec(this.tag);
    return count ? Number(count[1]) : undefined;
  }

  /** @internal */
  protected note(event: Event): void {
    if (event.case === "notice") this.notices.push(event.message);
    if (event.case === "completion") ({ tag: this.tag, settings: this.settings } = event.completion);
  }
}

/** The whole result of a call's last statement, and the notices of all of them. */
export class Result<T = Row> extends Outcome {
  #batches: RecordBatch[] = [];
  #rows?: T[];

  /** @internal */
  static async collect<T>(responses: AsyncGenerator<Uint8Array, void>): Promise<Result<T>> {
    const result = new Result<T>();
    let [schema, batches]: [Schema, RecordBatch[]] = [new Schema([]), []];
    for await (const event of decode(responses)) {
      result.note(event);
      if (event.case === "schema") schema = event.schema;
      if (event.case === "batch") batches.push(event.batch);
      if (event.case === "completion") {
        [result.schema, result.#batches] = [schema, batches];
        [schema, batches] = [new Schema([]), []];
      }
    }
    return result;
  }

  get rows(): T[] {
    return (this.#rows ??= this.#batches.flatMap((batch) => objects(batch) as T[]));
  }

  /** Each row's values in the order of the columns. */
  arrays(): unknown[][] {
    return this.#batches.flatMap((batch) => {
      const columns = readers(batch);
      return Array.from({ length: batch.numRows }, (_, row) => columns.map((read) => read(row)));
    });
  }

  toArrow(): Table {
    return new Table(this.schema, this.#batches);
  }
}

/** Rows as they arrive, to be read once. Leaving the loop early, or `close`, cancels the statement. */
export class RowStream<T = Row> extends Outcome implements AsyncIterable<T>, AsyncDisposable {
  readonly #events: AsyncGenerator<Event, void>;
  readonly #cancel: () => void;
  #first?: RecordBatch;
  #hasSchema = false;
  #state: "open" | "ended" | "closed" = "open";

  private constructor(responses: AsyncGenerator<Uint8Array, void>, cancel: () => void) {
    super();
    this.#events = decode(responses);
    this.#cancel = cancel;
  }

  /**
   * Reads up to the first rows, since a failure until then can be retried unseen.
   * @internal
   */
  static async start<T>(responses: AsyncGenerator<Uint8Array, void>, cancel: () => void): Promise<RowStream<T>> {
    const stream = new RowStream<T>(responses, cancel);
    stream.#first = await stream.#nextBatch();
    return stream;
  }

  async *arrowBatches(): AsyncGenerator<RecordBatch, void> {
    try {
      for (let batch; (batch = this.#first ?? (await this.#nextBatch()));) {
        this.#first = undefined;
        yield batch;
      }
    } finally {
      await this.close();
    }
  }

  /** Some thousands of rows at a time, which spares an `await` for each. */
  async *batches(): AsyncGenerator<T[], void> {
    for await (const batch of this.arrowBatches()) yield objects(batch) as T[];
  }

  /** By hand, since a generator spends several promises on each row. */
  [Symbol.asyncIterator](): AsyncIterator<T> {
    const batches = this.batches();
    let [rows, index]: [T[], number] = [[], 0];
    const refill = async (): Promise<IteratorResult<T>> => {
      const batch = await batches.next();
      if (batch.done) return batch;
      [rows, index] = [batch.value, 1];
      return { value: rows[0] };
    };
    return {
      next: () => (index < rows.length ? Promise.resolve({ value: rows[index++] }) : refill()),
      return: () => this.close().then(() => ({ done: true, value: undefined })),
    };
  }

  async close(): Promise<void> {
    if (this.#state === "open") this.#state = "closed";
    this.#cancel();
    await this.#events.return();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #nextBatch(): Promise<RecordBatch | undefined> {
    // Or a part of the rows would pass for all of them.
    if (this.#state === "closed") throw clientError("Invalid", "the stream was closed, or failed, before its end");
    for (let next; !(next = await this.#events.next()).done;) {
      const event = next.value;
      this.note(event);
      if (event.case === "batch") return event.batch;
      if (event.case !== "schema") continue;
      if (this.#hasSchema) {
        await this.close();
        throw clientError("Invalid", "a stream has one result", "Send each query by itself");
      }
      [this.schema, this.#hasSchema, this.tag] = [event.schema, true, ""];
    }
    this.#state = "ended";
    return undefined;
  }
}

function readers(batch: RecordBatch) {
  return batch.schema.fields.map((field, index) => reader(field, batch.data.children[index]));
}

function objects(batch: RecordBatch): Row[] {
  const names = batch.schema.fields.map((field) => field.name);
  // Copies of one object share its layout, and a column named `__proto__` stays a value.
  const blank: Row = Object.fromEntries(names.map((name) => [name, null]));
  const rows = Array.from({ length: batch.numRows }, () => ({ ...blank }));
  readers(batch).forEach((read, column) => {
    const name = names[column];
    for (let row = 0; row < rows.length; row++) rows[row][name] = read(row);
  });
  return rows;
}
