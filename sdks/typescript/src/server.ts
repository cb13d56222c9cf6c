import { readFile } from "node:fs/promises";
import { isIP, isIPv4 } from "node:net";
import { checkServerIdentity } from "node:tls";

import { fromBinary } from "@bufbuild/protobuf";
import {
  type ChannelCredentials,
  type ChannelOptions,
  Client,
  connectivityState,
  credentials,
  Metadata,
  type ServiceError,
  type VerifyOptions,
} from "@grpc/grpc-js";

import { clientError, messageOf, TailwaterError } from "./errors.js";
import { ErrorSchema } from "./generated/tailwater/v1/error_pb.js";

const ADDRESS = /^(?:(https?):\/\/)?([\w.-]+|\[[\da-f:.]+\]):(\d{1,5})\/?$/i;
const CONNECT_TIMEOUT_MS = 5000;

const CHANNEL_OPTIONS = {
  // A frozen node keeps its connections open, so only unanswered pings tell it from a slow statement.
  "grpc.keepalive_time_ms": 2000,
  "grpc.keepalive_timeout_ms": 5000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc-node.flow_control_window": 4 << 20,
};

/** One node's address, channel and token. */
export class Server {
  readonly address: string;
  readonly #client: Client;
  readonly #metadata = new Metadata();

  constructor(address: string, token: string | undefined, authorities: Buffer | undefined) {
    const [, scheme, host, port] = ADDRESS.exec(address.trim()) ?? ([] as (string | undefined)[]);
    if (!host || !port || Number(port) > 65535) {
      const hint = "Write it as host:port, such as 127.0.0.1:7410";
      throw clientError("Invalid", `${JSON.stringify(address)} is not a server address`, hint);
    }
    if (token) {
      if (/[^ -~]/.test(token)) throw clientError("Invalid", "the token has a character that is not printable ASCII");
      this.#metadata.set("authorization", `Bearer ${token}`);
    }
    this.address = `${host}:${port}`;
    const encrypted = scheme ? scheme.toLowerCase() === "https" : authorities || (token && !isLoopback(host));
    const [security, options] = encrypted ? tls(host, authorities) : [credentials.createInsecure(), {}];
    this.#client = new Client(`dns:${this.address}`, security, { ...CHANNEL_OPTIONS, ...options });
  }

  /** On the wire, a single answer is a stream of one. An abort ends it with the signal's reason. */
  async *call(method: string, request: Uint8Array, signal: AbortSignal): AsyncGenerator<Uint8Array, void> {
    await this.#connected(signal);
    signal.throwIfAborted();
    const responses = this.#client.makeServerStreamRequest(
      `/tailwater.v1.${method}`,
      (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
      (bytes) => bytes,
      request,
      this.#metadata.clone(),
    );
    // The error that follows our own cancelling has nobody to read it.
    responses.on("error", () => undefined);
    const cancel = () => responses.cancel();
    signal.addEventListener("abort", cancel);
    try {
      for await (const response of responses) {
        signal.throwIfAborted();
        yield response as Uint8Array;
      }
    } catch (failure) {
      signal.throwIfAborted();
      throw this.#error(failure as ServiceError);
    } finally {
      signal.removeEventListener("abort", cancel);
      cancel();
    }
  }

  close(): void {
    this.#client.close();
  }

  /** gRPC would wait without end for a frozen node's greeting. A refusal is left for the call to report. */
  async #connected(signal: AbortSignal): Promise<void> {
    const channel = this.#client.getChannel();
    const deadline = Date.now() + CONNECT_TIMEOUT_MS;
    const pending = [connectivityState.IDLE, connectivityState.CONNECTING];
    for (let state; !signal.aborted && pending.includes((state = channel.getConnectivityState(true)));) {
      if (Date.now() >= deadline) throw this.#unreachable("connecting took too long");
      const seen = state;
      await new Promise<void>((resolve) => {
        const wake = () => {
          signal.removeEventListener("abort", wake);
          resolve();
        };
        signal.addEventListener("abort", wake);
        channel.watchConnectivityState(seen, deadline, wake);
      });
    }
  }

  #error(failure: ServiceError): TailwaterError {
    const trailer = (failure.metadata as Metadata | undefined)?.get("tailwater-error-bin")[0];
    if (!(trailer instanceof Buffer)) return this.#unreachable(tidy(failure.details || failure.message));
    const { kind, sqlstate, message, hint } = fromBinary(ErrorSchema, trailer);
    return new TailwaterError(kind, sqlstate, message, hint || undefined);
  }

  #unreachable(cause: string): TailwaterError {
    return clientError("Unavailable", `no answer from ${this.address}: ${cause}`);
  }
}

function tls(host: string, authorities: Buffer | undefined): [ChannelCredentials, ChannelOptions] {
  const ip = host.replace(/^\[|\]$/g, "");
  if (!isIP(ip)) return [credentials.createSsl(authorities), {}];
  // gRPC would give the address as the server's name, which TLS forbids. The certificate must still be for the address.
  const verify: VerifyOptions = { checkServerIdentity: (_, certificate) => checkServerIdentity(ip, certificate) };
  return [credentials.createSsl(authorities, null, null, verify), { "grpc.ssl_target_name_override": "node.invalid" }];
}

/** Without the empty note that gRPC puts after a failure to connect. */
function tidy(details: string): string {
  return details.replace(/\s*\. Resolution note: $/, "");
}

function isLoopback(host: string): boolean {
  return host.toLowerCase() === "localhost" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
}

export async function readAuthorities(path: string): Promise<Buffer> {
  const unusable = (cause: string) => clientError("Invalid", `cannot read the certificate authority ${path}: ${cause}`);
  const pem = await readFile(path).catch((cause: unknown) => Promise.reject(unusable(messageOf(cause))));
  if (!pem.includes("-----BEGIN CERTIFICATE-----")) throw unusable("it holds no certificate in PEM form");
  return pem;
}
