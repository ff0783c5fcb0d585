// The master's API. Its token is sent in a header, and never in a cookie or a URL.

/**
 * @typedef {{ minion: string, state: string, last_seen: ?string, version: ?string,
 *   address: ?string, os: ?string, master: ?string, conflict: ?string }} Minion
 * @typedef {{ minion: string, state: string, fingerprint: string, changed_by: ?string,
 *   address: ?string, conflict: ?string }} Key
 * @typedef {{ jid: string, function: string, arguments: unknown[], kwargs: object, target: string,
 *   target_type: string, user: string, submitted_at: string, cancelled_by: ?string,
 *   batch: ?{ size: number }, runs: Record<string, number> }} Job
 * @typedef {{ minion: string, status: string, retcode: ?number, signal: ?string, reason: ?string,
 *   return: unknown, started_at: ?string, duration_ms: ?number, truncated_bytes: number,
 *   current_state: ?string, late: ?Run }} Run
 * @typedef {{ name: string, access: string, expires_at: string, version: string }} Holder
 * @typedef {{ root: HTMLElement, signal: AbortSignal, holder: Holder, path: string[],
 *   query: URLSearchParams }} Visit
 * @typedef {{ signal?: AbortSignal, query?: Record<string, unknown>, body?: object,
 *   method?: string, headers?: Record<string, string> }} Options
 */

const KEY = "brine-token";
const RETRY_MS = 1000;

/** It gets `refused` when the token stops working, and `away` and `back` for the master. */
export const news = new EventTarget();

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
  }).catch(() => {
    signal?.throwIfAborted();
    throw new Refusal({ code: "in_doubt", message: "The master does not answer. Try again." });
  });
  if (response.ok) return response;
  const ofProxy = { error: { code: "in_doubt", message: `The answer is ${response.status}.` } };
  const refusal = new Refusal((await response.json().catch(() => ofProxy)).error);
  if (response.status === 401) news.dispatchEvent(new CustomEvent("refused", { detail: refusal }));
  throw refusal;
}

/**
 * One try, for a request that changes something.
 * @param {string} path
 * @param {Options} [options]
 */
export async function ask(path, options) {
  return (await send(path, options)).json();
}

/**
 * @param {number} ms
 * @param {AbortSignal} [signal]
 */
export async function pause(ms, signal) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  // A browser has only six connections for all of its tabs.
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
  signal?.throwIfAborted();
}

/**
 * Tries for as long as the master is away or busy.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<T>} work
 */
async function persist(signal, work) {
  for (;;) {
    try {
      const result = await work();
      signal?.throwIfAborted();
      news.dispatchEvent(new Event("back"));
      return result;
    } catch (error) {
      signal?.throwIfAborted();
      const passing = ["in_doubt", "unavailable", "too_many"];
      if (error instanceof Refusal && !passing.includes(error.code)) throw error;
      news.dispatchEvent(new CustomEvent("away", { detail: error }));
      await pause(RETRY_MS, signal);
    }
  }
}

/**
 * @param {string} path
 * @param {Options} options
 */
export function read(path, options) {
  return persist(options.signal, () => ask(path, options));
}

/**
 * Every page of a list, whose items are under the last part of its path.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<T[]>}
 */
export async function readAll(path, { signal, query }) {
  const items = [];
  let after = "";
  do {
    const page = await read(path, { signal, query: { ...query, after, limit: 1000 } });
    items.push(...page[path.slice(path.lastIndexOf("/") + 1)]);
    after = page.next;
  } while (after);
  return items;
}

/**
 * Loads again and again, and shows what differs from the time before.
 * @template T
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(loaded: T) => void} show
 */
export async function poll(ms, signal, load, show) {
  for (let last = ""; ; await pause(ms, signal)) {
    const loaded = await load();
    // Times are shown as ages, which change by the minute.
    const text = JSON.stringify([loaded, new Date().getMinutes()]);
    if (text !== last) show(loaded);
    last = text;
  }
}

/**
 * Hands over each event, and `null` at the start and after each gap.
 * @param {string} topic
 * @param {AbortSignal} signal
 * @param {(event: ?{ topic: string, at: string, data: { minion: string } }) => void} hear
 */
export async function listen(topic, signal, hear) {
  let last = "";
  /** @param {string} message */
  const take = (message) => {
    const [id, data] = [/^id: (.*)/m.exec(message)?.[1], /^data: (.*)/m.exec(message)?.[1]];
    if ((id && !last) || message.startsWith("event: ")) hear(null);
    else if (data) hear(JSON.parse(data));
    last = id ?? last;
  };
  for (; ; await pause(0, signal)) {
    await persist(signal, async () => {
      const headers = last ? { "Last-Event-ID": last } : undefined;
      const response = await send("events", { signal, headers, query: { topic, wait_ms: 10000 } });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
        const messages = (rest + part.value).split("\n\n");
        rest = messages.pop() ?? "";
        messages.forEach(take);
      }
    });
  }
}

/** A header with which a request can be sent again, and still make only one job. */
export function idempotency() {
  return { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
}
