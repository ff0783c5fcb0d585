// The states of one run, made of the lines of its stream `states`.

import { fill, h } from "./dom.js";
import { asText, badge, badges, duration, tally } from "./format.js";

/** @typedef {{ result: ?boolean, comment: unknown, changes: object, duration?: number }} Result */

const LONGEST_DIFF = 2000;

/** @param {Result} state */
function verdict({ result, changes }) {
  if (result === false) return "failed";
  if (result === null) return "would_change";
  return Object.keys(changes ?? {}).length > 0 ? "changed" : "clean";
}

/** @param {string} text */
function diff(text) {
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "place" };
  const all = text
    .replace(/^--- *\n\+\+\+ *\n/, "")
    .trimEnd()
    .split("\n");
  const lines = all
    .slice(0, LONGEST_DIFF)
    .map((line) => h("span", { class: kinds[line[0]] }, line));
  const rest = all.length > LONGEST_DIFF && `[${all.length - LONGEST_DIFF} more lines]`;
  return h("pre", { class: "diff", tabindex: 0 }, lines, rest);
}

/** @param {Result} state */
function details({ comment, changes }) {
  const { diff: text, ...others } = /** @type {{ diff?: unknown }} */ (changes ?? {});
  const change = (/** @type {[string, unknown]} */ [name, value]) =>
    value !== "" && `${name}: ${asText(value)}\n`;
  return [
    Boolean(comment) && h("p", { class: "comment" }, asText(comment)),
    text !== undefined && diff(asText(text)),
    Object.keys(others).length > 0 && h("pre", { tabindex: 0 }, Object.entries(others).map(change)),
  ];
}

export class States {
  element = h("div", { hidden: true });
  hasAny = false;
  /** @type {Map<string, { row: HTMLDetailsElement, status: string }>} */
  #states = new Map();
  #counts = h("div");
  #list = h("div", { class: "states" });
  #halfLine = "";

  constructor() {
    const head = h("div", { class: "card-head" }, h("h3", {}, "States"), this.#counts);
    fill(this.element, head, this.#list);
  }

  /** @param {string} text */
  add(text) {
    const lines = (this.#halfLine + text).split("\n");
    this.#halfLine = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      try {
        this.#take(JSON.parse(line));
      } catch {
        // Dropped output has cut this line. The output box already shows the gap.
      }
    }
    this.#count();
  }

  /** Call this once the run has ended, and all of its lines have been added. */
  end() {
    for (const [key, { status }] of this.#states) {
      if (status === "running") this.#set(key, "cut_short");
      if (status === "queued") this.#set(key, "not_begun");
    }
    this.#count();
  }

  #count() {
    const statuses = [...this.#states.values()].map(({ status }) => status);
    fill(this.#counts, badges(tally(statuses)));
  }

  /** @param {{ step: string, key: string, result: Result }} line */
  #take({ step, key, result }) {
    if (step === "planned") this.#set(key, "queued");
    if (step === "began") this.#set(key, "running");
    if (step === "ended" || step === "whole") this.#set(key, verdict(result), result);
  }

  /**
   * @param {string} key
   * @param {string} status
   * @param {Result} [result]
   */
  #set(key, status, result) {
    const [module, id, ...rest] = key.split("_|-");
    const row = this.#states.get(key)?.row ?? this.#list.appendChild(h("details"));
    const time = result?.duration !== undefined && h("small", {}, duration(result.duration));
    const name = h("span", {}, h("b", {}, id), " ", h("code", {}, `${module}.${rest.at(-1)}`));
    fill(row, h("summary", {}, badge(status), name, time), result && details(result));
    row.open = result !== undefined && status !== "clean";
    this.#states.set(key, { row, status });
    [this.hasAny, this.element.hidden] = [true, false];
  }
}
