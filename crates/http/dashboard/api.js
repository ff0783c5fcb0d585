// The master's API. Its token is sent in a header, and never in a cookie or a URL.

/**
 * @typedef {{ minion: string, state: string, last_seen: ?string, version: ?string,
 *   address: ?string, os: ?string, master: ?string, conflict: ?string }} Minion
 * @typedef {{ minion: string, state: string, fingerprint: string, changed_by: ?string,
 *   address: ?string, conflict: ?string }} Key
 * @typedef {{ jid: string, function: string, arguments: unknown[], kwargs: object, target: string,
 *   target_type: string, user: string, submitted_at: string, cancelled_by: ?string,
 *   batch: ?{ size: number }, runs: Counts, late: Counts, minion_runs?: Counts,
 *   retry_of: ?string, retries: string[] }} Job
 * @typedef {Record<string, number>} Counts Runs by status.
 * @typedef {{ minion: string, function: string, status: string, retcode: ?number,
 *   signal: ?string, reason: ?string, return: unknown, started_at: ?string, duration_ms: ?number,
 *   truncated_bytes: number, current_state: ?string, late: ?Run,
 *   would_change?: boolean }} Run
 * @typedef {{ name: string, access: string, expires_at: string, version: string }} Holder
 * @typedef {{ root: HTMLElement, signal: AbortSignal, holder: Holder, path: string[],
 *   query: URLSearchParams }} Visit
 * @typedef {{ signal?: AbortSignal, query?: Record<string, unknown>, body?: object,
 *   method?: string, headers?: Record<string, string> }} Options
 */

const KEY = "brine-token";
const RETRY_MS = 1000;
/** Once a response is this late, the page warns that it may be out of date. */
const LATE_MS = 3000;
/** A request is aborted once its response is this late. */
const TIMEOUT_MS = 30000;

/**
 * Events about the connection: `refused` when the token stops working, `away` when a read fails or
 * is late, and `back` when no read is failing or late any more.
 */
export const sessionEvents = new EventTarget();
/**
 * The reads that have failed or are late. The success of a different read does not clear them.
 * @type {Set<symbol>}
 */
const troubledReads = new Set();

export const token = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  /**
   * @param {string} secret
   * @param {boolean} outlastsTab
   */
  set: (secret, outlastsTab) => (outlastsTab ? localStorage : sessionStorage).setItem(KEY, secret),
  forget() {
    sessionStorage.removeItem(KEY);
    localStorage.removeItem(KEY);
  },
};

export class Refusal extends Error {
  /** @param {{ code: string, message: string }} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} cause
 * @param {AbortSignal} [signal]
 * @returns {never}
 */
function unanswered(cause, signal) {
  if (signal?.aborted && signal.reason?.name !== "TimeoutError") throw cause;
  throw new Refusal({ code: "in_doubt", message: "The master does not answer. Try again." });
}

/**
 * Adds a timeout to a signal. A frozen master accepts a connection and never answers, and a
 * browser would wait for ever.
 * @param {AbortSignal | undefined} signal
 * @param {number} waitMs How long the request asks the master to wait.
 */
export function withTimeout(signal, waitMs) {
  const timeout = AbortSignal.timeout(waitMs + TIMEOUT_MS);
  return signal ? AbortSignal.any([signal, timeout]) : timeout;
}

/** @param {Options} options */
const waitOf = (options) => Number(options.query?.wait_ms ?? 0);

/**
 * @param {string} path
 * @param {Options} options
 */
export async function send(path, { signal, query = {}, body, method, headers } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const response = await fetch(`api/v1/${path}?${search}`, {
    signal,
    method: method ?? (body ? "POST" : "GET"),
    body: body && JSON.stringify(body),
    headers: {
      Authorization: `Bearer ${token.get()}`,
      "Content-Type": "application/json",
      ...headers,
    },
  }).catch((error) => unanswered(error, signal));
  if (response.ok) return response;
  const ofProxy = { error: { code: "in_doubt", message: `The answer is ${response.status}.` } };
  const refusal = new Refusal((await response.json().catch(() => ofProxy)).error);
  if (response.status === 401)
    sessionEvents.dispatchEvent(new CustomEvent("refused", { detail: refusal }));
  throw refusal;
}

/**
 * Sends a request once, with no retry: for a request that changes something.
 * @param {string} path
 * @param {Options} [options]
 */
export async function ask(path, options = {}) {
  const signal = withTimeout(options.signal, waitOf(options));
  const response = await send(path, { ...options, signal });
  return response.json().catch((error) => unanswered(error, signal));
}

/**
 * @param {number} ms
 * @param {AbortSignal} [signal]
 */
export async function pause(ms, signal) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  // A hidden tab waits, as a browser has only six connections to a host for all of its tabs.
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
  signal?.throwIfAborted();
}

/**
 * Retries `work` for as long as the master is unreachable or busy.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<T>} work
 * @param {number} waitMs How long the work asks the master to wait.
 */
export async function persist(signal, work, waitMs = 0) {
  const own = Symbol();
  /** @param {unknown} detail */
  const complain = (detail) => {
    troubledReads.add(own);
    sessionEvents.dispatchEvent(new CustomEvent("away", { detail }));
  };
  const late = setTimeout(complain, waitMs + LATE_MS);
  try {
    for (;;) {
      try {
        const result = await work();
        signal?.throwIfAborted();
        return result;
      } catch (error) {
        signal?.throwIfAborted();
        const passing = ["in_doubt", "unavailable", "too_many"];
        if (error instanceof Refusal && !passing.includes(error.code)) throw error;
        complain(error);
        await pause(RETRY_MS, signal);
      }
    }
  } finally {
    clearTimeout(late);
    troubledReads.delete(own);
    if (troubledReads.size === 0) sessionEvents.dispatchEvent(new Event("back"));
  }
}

/**
 * @param {string} path
 * @param {Options} options
 */
export function read(path, options) {
  return persist(options.signal, () => ask(path, options), waitOf(options));
}

/**
 * Reads every page of a list. The last part of `path` names the field that holds the items.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<{ items: T[], partial: boolean }>} `partial` if the token's rules may hide some.
 */
export async function readAll(path, { signal, query }) {
  const all = { items: /** @type {T[]} */ ([]), partial: false };
  let after = "";
  do {
    const page = await read(path, { signal, query: { ...query, after, limit: 1000 } });
    all.items.push(...page[path.slice(path.lastIndexOf("/") + 1)]);
    all.partial = page.partial === true;
    after = page.next;
  } while (after);
  return all;
}

/** A header with which a request can be sent again, and still make only one job. */
export function idempotency() {
  return { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
}
