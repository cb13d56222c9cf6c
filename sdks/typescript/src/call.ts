import { setTimeout as sleep } from "node:timers/promises";

import { clientError, TailwaterError } from "./errors.js";
import type { Server } from "./server.js";

export interface CallOptions {
  /** For the whole call, with its retries and its rows, in place of the client's timeout. */
  timeoutMs?: number;
  /** Aborting it cancels the statement. */
  signal?: AbortSignal;
}

/** The nodes that a client knows, and the one that its calls go to first. */
export interface Servers {
  readonly all: readonly Server[];
  current: number;
  readonly closed: AbortSignal;
}

const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 250;
/** A timer set for longer would fire at once. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
const MAY_TAKE_EFFECT = "A write may still take effect; to be sure, send it again under the error's requestId";

/** One call's deadline and cancellation, and its attempts on one node after another. */
export class Call {
  readonly #abort = new AbortController();
  readonly #timer?: NodeJS.Timeout;

  constructor(
    private readonly servers: Servers,
    private readonly method: string,
    private readonly request: Uint8Array,
    { timeoutMs, signal }: CallOptions,
    private readonly requestId?: string,
  ) {
    if (timeoutMs !== undefined && timeoutMs <= LONGEST_TIMEOUT_MS) {
      const expire = () => this.#abort.abort(clientError("Timeout", "the call passed its deadline", MAY_TAKE_EFFECT));
      this.#timer = setTimeout(expire, timeoutMs).unref();
    }
    this.#follow(servers.closed, () => clientError("Invalid", "the client is closed"));
    if (signal) this.#follow(signal, cancelled);
  }

  /** Sends the same request to each node in turn, until `read` gets through one's responses. */
  async retrying<T>(windowMs: number, read: (responses: AsyncGenerator<Uint8Array, void>) => Promise<T>): Promise<T> {
    const { all } = this.servers;
    let [index, pause] = [this.servers.current, FIRST_PAUSE_MS];
    let giveUp: number | undefined;
    try {
      for (;;) {
        const failures = new Set<string>();
        for (let tried = 0; tried < all.length; tried++) {
          try {
            return await read(this.#responses(all[index]));
          } catch (error) {
            if (!(error instanceof TailwaterError && error.transient)) throw error;
            failures.add(error.message);
          }
          index = this.servers.current = (index + 1) % all.length;
          giveUp ??= performance.now() + windowMs;
        }
        if (performance.now() >= (giveUp ?? 0)) throw clientError("Unavailable", [...failures].join("; "));
        // After an abort, the next attempt fails with its reason.
        await sleep(pause, undefined, { signal: this.#abort.signal }).catch(() => undefined);
        pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
      }
    } catch (error) {
      this.end();
      throw this.#named(error);
    }
  }

  /** Cancels whatever is still running, and lets go of the timer and the signals. */
  end(): void {
    clearTimeout(this.#timer);
    this.#abort.abort(ENDED);
  }

  async *#responses(server: Server): AsyncGenerator<Uint8Array, void> {
    try {
      yield* server.call(this.method, this.request, this.#abort.signal);
    } catch (error) {
      throw this.#named(error === ENDED ? cancelled() : error);
    }
  }

  #follow(signal: AbortSignal, reason: () => TailwaterError): void {
    const abort = () => this.#abort.abort(reason());
    if (signal.aborted) abort();
    if (this.#abort.signal.aborted) return;
    signal.addEventListener("abort", abort);
    this.#abort.signal.addEventListener("abort", () => signal.removeEventListener("abort", abort));
  }

  #named(error: unknown): unknown {
    if (error instanceof TailwaterError) error.requestId = this.requestId;
    return error;
  }
}

/** A reason that costs no stack trace, since every call ends with it. */
const ENDED = Symbol("ended");

function cancelled(): TailwaterError {
  return clientError("Cancelled", "the call was cancelled", MAY_TAKE_EFFECT);
}
