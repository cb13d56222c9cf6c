const CLIENT_SQLSTATES = {
  BadValue: "22000",
  Cancelled: "57014",
  Internal: "XX000",
  Invalid: "42000",
  LimitExceeded: "54000",
  Timeout: "57014",
  Unavailable: "57P03",
};

type ClientErrorKind = keyof typeof CLIENT_SQLSTATES;

/** The kinds that programs most often tell apart. The server has more, and later versions add some. */
export type ErrorKind =
  | ClientErrorKind
  | "AlreadyExists"
  | "InUse"
  | "NotFound"
  | "NotLeader"
  | "OutOfMemory"
  | "PermissionDenied"
  | "Stale"
  | "Syntax"
  | "Unauthenticated"
  | "Unsupported"
  | "WrongState"
  | (string & {});

/** What went wrong and, where it is known, how to mend it. */
export class TailwaterError extends Error {
  override readonly name = "TailwaterError";
  /** Send the statement again under this id, and it applies once even if this attempt did take effect. */
  requestId?: string;

  constructor(
    readonly kind: ErrorKind,
    readonly sqlstate: string,
    message: string,
    readonly hint?: string,
  ) {
    super(message);
  }

  /** Whether the cluster may answer the same call once it has a leader again. */
  get transient(): boolean {
    return this.kind === "Unavailable" || this.kind === "NotLeader";
  }
}

export function clientError(kind: ClientErrorKind, message: string, hint?: string): TailwaterError {
  return new TailwaterError(kind, CLIENT_SQLSTATES[kind], message, hint);
}

export function messageOf(cause: unknown): string {
  return cause instanceof Error ? cause.message : String(cause);
}
