// Statuses, times and jobs, as people read them. Each status has a sign beside its colour.

import { h } from "./dom.js";

/**
 * In the order in which they are listed.
 * @type {Record<string, [sign: string, tone: string]>}
 */
const LOOKS = {
  succeeded: ["✓", "good"],
  failed: ["✕", "bad"],
  killed: ["K", "bad"],
  timed_out: ["T", "bad"],
  interrupted: ["I", "bad"],
  rejected: ["R", "bad"],
  lost: ["?", "bad"],
  undelivered: ["U", "odd"],
  cancelled: ["C", "odd"],
  skipped: ["S", "odd"],
  running: ["›", "busy"],
  starting: ["›", "idle"],
  queued: ["·", "idle"],
  up: ["✓", "good"],
  down: ["✕", "bad"],
  accepted: ["✓", "good"],
  pending: ["?", "odd"],
  denied: ["!", "bad"],
  clean: ["✓", "good"],
  changed: ["Δ", "busy"],
  would_change: ["Δ", "odd"],
  cut_short: ["✕", "bad"],
  not_begun: ["·", "idle"],
};

const LISTED_IDS = 120;

export const STATUSES = Object.keys(LOOKS).slice(0, Object.keys(LOOKS).indexOf("up"));
export const OPEN = ["queued", "starting", "running"];

/** @param {string} status */
export const mayBeRunning = (status) => status === "lost" || OPEN.includes(status);
/** @param {string} status */
export const words = (status) => status.replaceAll("_", " ");
/** @param {string} status */
export const sign = (status) => LOOKS[status]?.[0] ?? "?";
/** @param {string} status */
export const tone = (status) => LOOKS[status]?.[1] ?? "odd";
/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const several = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {string} status
 * @param {number} [count]
 */
export function badge(status, count) {
  const text = count === undefined ? words(status) : `${number(count)} ${words(status)}`;
  const mark = h("span", { class: "sign", "aria-hidden": "true" }, sign(status));
  return h("span", { class: "badge", "data-tone": tone(status) }, mark, text);
}

/** @param {Record<string, number>} counts */
export function inOrder(counts) {
  return Object.keys(LOOKS).filter((status) => counts[status]);
}

/** @param {Iterable<string>} statuses */
export function tally(statuses) {
  /** @type {Record<string, number>} */
  const counts = {};
  for (const status of statuses) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

/**
 * A job's runs, with each lost one that has a late outcome under that outcome's status.
 * @param {import("./api.js").Job} job
 */
export function latestCounts({ runs, late }) {
  const counts = { ...runs };
  for (const [status, count] of Object.entries(late)) {
    counts.lost -= count;
    counts[status] = (counts[status] ?? 0) + count;
  }
  if (counts.lost === 0) delete counts.lost;
  return counts;
}

/** @param {Record<string, number>} counts */
export const total = (counts) => Object.values(counts).reduce((all, count) => all + count, 0);

/** @param {Record<string, number>} counts */
export function badges(counts) {
  const all = inOrder(counts).map((status) => badge(status, counts[status]));
  return h("span", { class: "badges" }, all);
}

/** @param {Record<string, number>} counts */
export function bar(counts) {
  const parts = inOrder(counts).map((status) => {
    const part = h("span", { "data-tone": tone(status) });
    part.style.flexGrow = String(counts[status]);
    return part;
  });
  return h("div", { class: "bar", "aria-hidden": "true" }, parts);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {string} time */
export function moment(time) {
  /** @type {Intl.DateTimeFormatOptions} */
  const style = { dateStyle: "medium", timeStyle: "medium" };
  return h("time", { datetime: time, title: time }, new Date(time).toLocaleString([], style));
}

/** @param {?string} time */
export function age(time) {
  if (!time) return "never";
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes >= 24 * 60) return moment(time);
  const text = minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  return h("time", { datetime: time, title: time }, minutes < 1 ? "just now" : text);
}

/** @param {unknown} value */
export const asText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

/** @param {string} name */
export const takesCommand = (name) => name.startsWith("cmd.") && name !== "cmd.script";

/**
 * An argument with a space in it is in quotes, so that it cannot be read as two.
 * @param {import("./api.js").Job} job
 */
export function argumentsOf(job) {
  /** @param {unknown} value */
  const word = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const named = Object.entries(job.kwargs).map(([key, value]) => `${key}=${word(value)}`);
  const all = [...job.arguments.map(word), ...named];
  if (all.length === 1 && takesCommand(job.function)) return all[0];
  /** @param {string} text */
  const quoted = (text) => (text.includes("'") ? JSON.stringify(text) : `'${text}'`);
  return all.map((text) => (/\s|^$/.test(text) ? quoted(text) : text)).join(" ");
}

/** @param {import("./api.js").Job} job */
export function targetOf({ target, target_type }) {
  const ids = target.split(",");
  if (target_type === "list" && ids.length > 2) return `${ids[0]} and ${ids.length - 1} more`;
  return ["glob", "list"].includes(target_type) ? target : `${target} (${words(target_type)})`;
}

/** @param {string} id */
export const minionLink = (id) => h("a", { href: `#/minions/${encodeURIComponent(id)}` }, id);

/** @param {string} jid */
export const jidLink = (jid) => h("a", { href: `#/jobs/${jid}` }, h("code", {}, jid));

/** @param {string[]} ids */
export function idList(ids) {
  const names = ids.slice(0, LISTED_IDS).map((id) => h("li", {}, id));
  const rest = ids.length - LISTED_IDS;
  return h("ul", { class: "ids" }, names, rest > 0 && h("li", {}, `and ${number(rest)} more`));
}

/** @param {string} what Says what a token with rules sees, as in "its own jobs". */
export const onlyShown = (what) =>
  h("p", { class: "caption" }, `This token sees only ${what}. There may be others.`);
