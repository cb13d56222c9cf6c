import { fromBinary } from "@bufbuild/protobuf";
import { type RecordBatch, RecordBatchReader, type Schema } from "apache-arrow";

import { clientError } from "./errors.js";
import { type Completion, ExecuteResponseSchema } from "./generated/tailwater/v1/sql_pb.js";

/** Each statement gives its notices, then a schema and batches if it has a result, then its completion. */
export type Event =
  | { case: "notice"; message: string }
  | { case: "schema"; schema: Schema }
  | { case: "batch"; batch: RecordBatch }
  | { case: "completion"; completion: Completion };

export async function* decode(responses: AsyncGenerator<Uint8Array, void>): AsyncGenerator<Event, void> {
  const next = async () => {
    const response = await responses.next();
    return response.done ? undefined : fromBinary(ExecuteResponseSchema, response.value).event;
  };
  try {
    for (let event = await next(); event; event = await next()) {
      if (event.case === "notice") yield { case: "notice", message: event.value.message };
      if (event.case === "completion") yield { case: "completion", completion: event.value };
      if (event.case !== "arrowIpc") continue;

      // Arrow's reader looks ahead, so the statement's end is found here, and kept for afterwards.
      let end: Completion | Error | undefined;
      const pieces = async function* (first: Uint8Array) {
        yield first;
        while (!end) {
          try {
            const later = await next();
            if (!later) end = clientError("Internal", "the server's rows end early");
            else if (later.case === "completion") end = later.value;
            else if (later.case === "arrowIpc") yield later.value;
          } catch (error) {
            end = error as Error;
          }
        }
      };
      const source = pieces(event.value);
      try {
        yield* batches(source);
      } catch (error) {
        throw end instanceof Error ? end : error;
      }
      while (!(await source.next()).done);
      if (end instanceof Error) throw end;
      if (end) yield { case: "completion", completion: end };
    }
  } finally {
    await responses.return();
  }
}

async function* batches(pieces: AsyncIterator<Uint8Array>): AsyncGenerator<Event, void> {
  // Without `return`, so that the reader cannot close it.
  const reader = await RecordBatchReader.from({ [Symbol.asyncIterator]: () => ({ next: () => pieces.next() }) });
  await reader.open();
  yield { case: "schema", schema: reader.schema };
  for await (const batch of reader) {
    if (batch.numRows > 0) yield { case: "batch", batch };
  }
}
