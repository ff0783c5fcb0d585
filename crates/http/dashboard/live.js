// Keeps what a page shows up to date: by reading it again, and by the master's events.

import { pause, persist, send, withTimeout } from "./api.js";

/** @typedef {{ topic: string, at: string, data: { minion: string } }} MasterEvent */

/** A stream of events ends after this long, so that a hidden tab gives its connection up. */
const STREAM_MS = 10000;
/** The pause between two loads of a list, for each thousand of its items. */
const RELOAD_MS = 3000;

/**
 * Wraps `show` so that it runs only for changed data, and the page keeps its text selection.
 * @template T
 * @param {(loaded: T) => void} show
 */
export function whenChanged(show) {
  let last = "";
  return (/** @type {T} */ loaded) => {
    // Times are shown as ages, which change by the minute.
    const text = JSON.stringify([loaded, new Date().getMinutes()]);
    if (text !== last) show(loaded);
    last = text;
  };
}

/**
 * Calls `load` every `ms`, and `show` whenever the result has changed.
 * @template T
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(loaded: T) => void} show
 */
export async function poll(ms, signal, load, show) {
  const showIfChanged = whenChanged(show);
  for (; ; await pause(ms, signal)) showIfChanged(await load());
}

/** Loads a list that may be long: now and then, and soon after it is known to have changed. */
export class Reloader {
  #isStale = false;

  markStale() {
    this.#isStale = true;
  }

  /**
   * @param {AbortSignal} signal
   * @param {() => Promise<number>} load Loads and shows the list, and returns its length.
   */
  async run(signal, load) {
    for (;;) {
      this.#isStale = false;
      const period = RELOAD_MS * Math.max(1, (await load()) / 1000);
      const due = Date.now() + period;
      do await pause(period / 15, signal);
      while (!this.#isStale && Date.now() < due);
    }
  }
}

/**
 * Hands over each event, and `null` whenever something may have happened without one: at the start,
 * after a gap, and after the stream has broken. A master that restarts sends no event for the
 * minions that do not come back.
 * @param {string} topic
 * @param {AbortSignal} signal
 * @param {(event: ?MasterEvent) => void} hear
 */
export async function listen(topic, signal, hear) {
  let lastId = "";
  /** @param {string} message */
  const take = (message) => {
    const id = /^id: (.*)/m.exec(message)?.[1];
    const data = /^data: (.*)/m.exec(message)?.[1];
    if ((id && !lastId) || message.startsWith("event: ")) hear(null);
    else if (data) hear(JSON.parse(data));
    lastId = id ?? lastId;
  };
  const open = () =>
    send("events", {
      signal: withTimeout(signal, STREAM_MS),
      headers: lastId ? { "Last-Event-ID": lastId } : undefined,
      query: { topic, wait_ms: STREAM_MS },
    });
  for (; ; await pause(0, signal)) {
    const began = performance.now();
    const response = await persist(signal, open);
    const isWhole = await readMessages(response, take).then(
      () => Math.abs(performance.now() - began - STREAM_MS) < 1000,
      () => false,
    );
    if (isWhole) continue;
    await pause(250, signal);
    hear(null);
  }
}

/**
 * @param {Response} response A stream of server-sent events.
 * @param {(message: string) => void} take
 */
async function readMessages(response, take) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    const messages = (rest + part.value).split("\n\n");
    rest = messages.pop() ?? "";
    messages.forEach(take);
  }
}
