// Each distinct result once, with the minions that returned it. Failures come first.

import { button, fill, h, throttled } from "./dom.js";
import { badge, number, OPEN, several, tone } from "./format.js";

/** @typedef {{ run: import("./api.js").Run, ids: Set<string>, element?: HTMLElement }} Group */

const GROUPS = 25;
const NAMES = 6;
const TONES = ["bad", "odd", "good"];

/** @param {import("./api.js").Run} brief */
const toneOf = (brief) => tone(brief.would_change ? "would_change" : brief.status);

export class Groups {
  /** @type {Map<string, Group>} */
  #groups = new Map();
  /** @type {Map<string, Group>} */
  #ofMinion = new Map();
  #most = GROUPS;
  #onPick;
  #onFilter;
  #draw = throttled(200, () => this.draw());
  element = h("div", {}, h("p", { class: "empty" }, "No run has ended yet."));

  /**
   * @param {(id: string) => void} onPick
   * @param {(ids: Set<string>) => void} onFilter
   */
  constructor(onPick, onFilter) {
    this.#onPick = onPick;
    this.#onFilter = onFilter;
  }

  /** @param {import("./api.js").Run} brief */
  set(brief) {
    const run = brief.late ?? brief;
    if (OPEN.includes(run.status)) return;
    const key = JSON.stringify([run.status, run.reason, run.return]);
    const old = this.#ofMinion.get(run.minion);
    /** @type {Group} */
    const group = this.#groups.get(key) ?? { run, ids: new Set() };
    if (old === group) return;
    old?.ids.delete(run.minion);
    group.ids.add(run.minion);
    for (const changed of [old, group]) if (changed) changed.element = undefined;
    this.#groups.set(key, group);
    this.#ofMinion.set(run.minion, group);
    this.#draw();
  }

  draw() {
    const rank = (/** @type {Group} */ group) => TONES.indexOf(toneOf(group.run));
    const all = [...this.#groups.values()].filter((group) => group.ids.size > 0);
    all.sort((a, b) => rank(a) - rank(b) || b.ids.size - a.ids.size);
    const shown = all.slice(0, this.#most);
    for (const group of shown) group.element ??= this.#describe(group);
    const more = () => {
      this.#most *= 4;
      this.draw();
    };
    const rest = all.length - shown.length;
    fill(
      this.element,
      shown.map((group) => group.element),
      rest > 0 && button(`Show more of ${several(all.length, "result")}`, more, { name: "more" }),
    );
  }

  /** @param {Group} group */
  #describe({ run, ids }) {
    const first = [...ids].sort().slice(0, NAMES);
    const names = first.map((id) => button(id, () => this.#onPick(id), { class: "link" }));
    const status = run.would_change ? "would_change" : run.status;
    const rest = `and ${number(ids.size - NAMES)} more`;
    const attributes = { class: "link", name: `others of ${first[0]}` };
    return h(
      "article",
      { class: "group", "data-tone": toneOf(run) },
      h("h3", {}, badge(status, ids.size), run.reason && h("span", {}, run.reason)),
      Boolean(run.return) && h("pre", { tabindex: 0 }, String(run.return)),
      h("p", { class: "names" }, names, [
        ids.size > NAMES && button(rest, () => this.#onFilter(ids), attributes),
      ]),
    );
  }
}
