import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { buffer } from "node:stream/consumers";

import {
  create,
  type DescMethodUnary,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";

import { Call, type CallOptions, type Servers } from "./call.js";
import { type ClusterStatus, decodeStatus } from "./cluster.js";
import { clientError, TailwaterError } from "./errors.js";
import { AdminService } from "./generated/tailwater/v1/admin_pb.js";
import { ExecuteRequestSchema } from "./generated/tailwater/v1/sql_pb.js";
import { encodeAll, type Parameter } from "./parameters.js";
import { Result, type Row, RowStream } from "./results.js";
import { readAuthorities, Server } from "./server.js";

export interface ClientOptions {
  /**
   * The gRPC addresses of some nodes, as a list or with commas. `https://` before one turns TLS on, and `http://` off.
   * With neither, TLS is on if `tlsCa` is set or if a token would leave this machine. The default is `127.0.0.1:7410`.
   */
  servers?: string | readonly string[];
  token?: string;
  /** A PEM file of the authorities to trust, in place of Node's. */
  tlsCa?: string;
  /** For each call. By default there is no bound. */
  timeoutMs?: number;
  /** How long a call goes on trying after its first failure. The default is 15 seconds. */
  retryWindowMs?: number;
}

export interface StatementOptions extends CallOptions {
  /** As `SET` takes them, for this call alone. */
  settings?: Record<string, string>;
  /** A UUID under which a write applies once. Without one, each call draws its own and keeps it through its retries. */
  requestId?: string;
}

/** The largest statement, and room for names, ids and settings. */
const MAX_REQUEST_BYTES = (16 << 20) + (64 << 10);

/**
 * A connection to a cluster, on which any number of calls can run at once.
 *
 * A call that loses its node, or finds no leader, moves on to the next address under the same request id.
 */
export class Client implements Disposable {
  readonly #closed = new AbortController();
  readonly #servers: Servers;
  readonly #timeoutMs: number | undefined;
  readonly #retryWindowMs: number;

  private constructor(all: Server[], { timeoutMs, retryWindowMs = 15_000 }: ClientOptions) {
    setMaxListeners(0, this.#closed.signal);
    this.#servers = { all, current: 0, closed: this.#closed.signal };
    this.#timeoutMs = timeoutMs;
    this.#retryWindowMs = retryWindowMs;
  }

  /** Fails at once if no server answers or the token is wrong. */
  static async connect(options: ClientOptions = {}): Promise<Client> {
    const { servers = "127.0.0.1:7410", token, tlsCa } = options;
    const addresses = typeof servers === "string" ? servers.split(",") : servers;
    if (addresses.length === 0) throw clientError("Invalid", "no server address was given");
    const authorities = tlsCa === undefined ? undefined : await readAuthorities(tlsCa);
    const all = addresses.map((address) => new Server(address, token, authorities));
    const client = new Client(all, options);
    try {
      await whole(client.#statement("", [], {}), 0, buffer);
    } catch (error) {
      client.close();
      if (!(error instanceof TailwaterError && error.transient)) throw error;
      const hint = "Use a node's --listen address. If it uses TLS, give tlsCa, or put https:// before it";
      throw clientError("Unavailable", error.message, hint);
    }
    return client;
  }

  /** Runs the statements and collects the last one's result. A failure part-way through the rows is retried. */
  async execute<T = Row>(
    sql: string,
    parameters: readonly Parameter[] = [],
    options: StatementOptions = {},
  ): Promise<Result<T>> {
    return whole(this.#statement(sql, parameters, options), this.#retryWindowMs, (responses) =>
      Result.collect<T>(responses),
    );
  }

  /** Runs a query and gives its rows as they arrive. Once rows have come, a failure is the caller's to retry. */
  async stream<T = Row>(
    sql: string,
    parameters: readonly Parameter[] = [],
    options: StatementOptions = {},
  ): Promise<RowStream<T>> {
    const call = this.#statement(sql, parameters, options);
    return call.retrying(this.#retryWindowMs, (responses) => RowStream.start<T>(responses, () => call.end()));
  }

  async clusterStatus(options: CallOptions = {}): Promise<ClusterStatus> {
    return decodeStatus(await this.#administer(AdminService.method.getClusterStatus, {}, options));
  }

  /** Resolves when everything has moved off the node, or with `keepReplicas` only its leadership. */
  async drain(node: string, options: CallOptions & { keepReplicas?: boolean } = {}): Promise<void> {
    await this.#administer(AdminService.method.drainNode, { node, keepReplicas: options.keepReplicas }, options);
  }

  /** Lets a drained node take work again. */
  async undrain(node: string, options: CallOptions = {}): Promise<void> {
    await this.#administer(AdminService.method.undrainNode, { node }, options);
  }

  /** Forgets a dead node. */
  async remove(node: string, options: CallOptions = {}): Promise<void> {
    await this.#administer(AdminService.method.removeNode, { node }, options);
  }

  /** Cancels the calls that are running. */
  close(): void {
    this.#closed.abort();
    for (const server of this.#servers.all) server.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #statement(sql: string, values: readonly Parameter[], options: StatementOptions): Call {
    const { settings, requestId = randomUUID() } = options;
    const message = create(ExecuteRequestSchema, { sql, parameters: encodeAll(values), requestId, settings });
    const request = toBinary(ExecuteRequestSchema, message);
    if (request.length > MAX_REQUEST_BYTES) {
      const hint = "Split it into smaller statements";
      throw clientError("LimitExceeded", "a statement and its parameters are limited to 16 MiB", hint);
    }
    return this.#call("SqlService/Execute", request, options, requestId);
  }

  async #administer<I extends DescMessage, O extends DescMessage>(
    { name, input, output }: DescMethodUnary<I, O>,
    message: MessageInitShape<I>,
    options: CallOptions,
  ) {
    const call = this.#call(`AdminService/${name}`, toBinary(input, create(input, message)), options);
    return fromBinary(output, await whole(call, this.#retryWindowMs, buffer));
  }

  #call(method: string, request: Uint8Array, options: CallOptions, requestId?: string): Call {
    const { timeoutMs = this.#timeoutMs, signal } = options;
    return new Call(this.#servers, method, request, { timeoutMs, signal }, requestId);
  }
}

/** For a call that is over once `read` is. */
function whole<T>(
  call: Call,
  windowMs: number,
  read: (responses: AsyncGenerator<Uint8Array, void>) => Promise<T>,
): Promise<T> {
  return call.retrying(windowMs, read).finally(() => call.end());
}
