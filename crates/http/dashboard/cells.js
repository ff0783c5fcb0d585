// A cell for each minion, with filters for them. All cells together are one stop for Tab, and the
// arrow keys move among them.

import { fill, h, searchBox, throttled } from "./dom.js";
import { badge, inOrder, number, sign, tally, tone, words } from "./format.js";

/** With up to this many cells, each shows its minion's id. */
const NAMED = 48;
const MANY = 1500;

export class Cells {
  /** @type {Map<string, { element: HTMLElement, status: string, text: string }>} */
  #cells = new Map();
  /** @type {string[]} */
  #shown = [];
  #status = "";
  /** @type {?Set<string>} */
  #only = null;
  #current = "";
  #picked = "";
  #isSorted = true;
  #chips = h("div", { class: "chips" });
  #caption = h("p", { class: "caption" });
  #onShow;
  #draw = throttled(40, () => this.draw());

  /**
   * @param {string} searchLabel
   * @param {(id: string) => void} onPick
   * @param {(ids: string[], counts: Record<string, number>) => void} onShow
   */
  constructor(searchLabel, onPick, onShow) {
    this.#onShow = onShow;
    this.search = searchBox(searchLabel);
    this.search.addEventListener("input", this.#draw);
    this.grid = h("div", { class: "cells", role: "listbox", tabindex: 0, "aria-label": "Minions" });
    /** @param {Event} event */
    const idAt = ({ target }) => (target instanceof HTMLElement && target.dataset.id) || "";
    this.grid.addEventListener("click", (event) => {
      if (!idAt(event)) return;
      this.#moveTo(idAt(event));
      onPick(idAt(event));
    });
    this.grid.addEventListener("mouseover", (event) => this.#describe(idAt(event)));
    this.grid.addEventListener("keyup", () => this.#current || this.#step(0));
    this.grid.addEventListener("keydown", (event) => {
      const row = getComputedStyle(this.grid).gridTemplateColumns.split(" ").length;
      /** @type {Record<string, number>} */
      const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row };
      Object.assign(steps, { Home: -Infinity, End: Infinity, PageUp: -8 * row, PageDown: 8 * row });
      if (event.altKey || event.metaKey) return;
      if (steps[event.key]) this.#step(steps[event.key]);
      else if (["Enter", " "].includes(event.key) && this.#current) onPick(this.#current);
      else return;
      event.preventDefault();
    });
    this.element = h("div", {}, this.#chips, this.grid, this.#caption);
  }

  /**
   * @param {string} id
   * @param {string} status
   * @param {string} text More text for the search to look in, beside the id.
   */
  set(id, status, text = "") {
    let element = this.#cells.get(id)?.element;
    if (!element) {
      element = h("div", { role: "option", id: `cell-${id}`, "data-id": id });
      this.#isSorted = false;
    }
    if (element.dataset.status !== status) {
      Object.assign(element.dataset, { status, tone: tone(status), sign: sign(status) });
      element.title = `${id}: ${words(status)}`;
      element.ariaLabel = element.title;
    }
    this.#cells.set(id, { element, status, text: `${id} ${text}`.toLowerCase() });
    this.#draw();
  }

  /** @param {(id: string) => boolean} stays */
  keep(stays) {
    for (const id of [...this.#cells.keys()].filter((it) => !stays(it))) {
      this.#cells.delete(id);
      this.#isSorted = false;
    }
    this.#draw();
  }

  /** @param {string} id */
  mark(id) {
    this.#cells.get(this.#picked)?.element.removeAttribute("aria-selected");
    this.#cells.get(id)?.element.setAttribute("aria-selected", "true");
    this.#picked = id;
  }

  /**
   * @param {string} status Empty for any.
   * @param {?Set<string>} only
   */
  filter(status, only = null) {
    this.#status = status;
    this.#only = only;
    this.draw();
  }

  draw() {
    if (!this.#isSorted) this.#sort();
    const wanted = this.search.value.toLowerCase().split(/\s+/);
    const inPage = [...this.grid.children];
    const elements = [];
    this.#shown = [];
    for (const [id, { element, status, text }] of this.#cells) {
      const fits = [status, ""].includes(this.#status) && (this.#only?.has(id) ?? true);
      if (!fits || !wanted.every((word) => text.includes(word))) continue;
      this.#shown.push(id);
      elements.push(element);
    }
    // Filtered cells are removed, not hidden: hiding thousands of siblings takes seconds.
    if (elements.length !== inPage.length || elements.some((it, at) => it !== inPage[at])) {
      const all = document.createDocumentFragment();
      this.grid.replaceChildren();
      for (const element of elements) all.append(element);
      this.grid.append(all);
    }
    const count = this.#shown.length;
    const size = count <= NAMED ? "named" : count <= MANY ? "small" : "tiny";
    if (this.grid.dataset.size !== size) this.grid.dataset.size = size;
    const counts = tally([...this.#cells.values()].map((cell) => cell.status));
    this.#drawChips(counts);
    this.#describe(this.#current);
    this.#onShow(this.#shown, counts);
  }

  #sort() {
    const order = new Intl.Collator("en", { numeric: true });
    this.#cells = new Map([...this.#cells].sort(([a], [b]) => order.compare(a, b)));
    this.#isSorted = true;
  }

  /** @param {Record<string, number>} counts */
  #drawChips(counts) {
    const chip = (/** @type {string} */ status) => {
      const isOn = this.#status === status && !this.#only;
      const onclick = () => this.filter(isOn ? "" : status);
      const text = status ? badge(status, counts[status] ?? 0) : `All ${number(this.#cells.size)}`;
      const name = status || "all";
      return h("button", { type: "button", name, "aria-pressed": String(isOn), onclick }, text);
    };
    const chips = [...new Set(["", ...inOrder(counts), this.#status])].map(chip);
    // A button that is replaced between the press and the release gets no click.
    const state = JSON.stringify([counts, this.#status, !this.#only]);
    if (this.#chips.dataset.state === state) return;
    if (this.#chips.matches(":active")) return void setTimeout(this.#draw);
    this.#chips.dataset.state = state;
    fill(this.#chips, chips);
  }

  /** @param {number} by */
  #step(by) {
    const place = Math.max(0, this.#shown.indexOf(this.#current)) + by;
    this.#moveTo(this.#shown[Math.max(0, Math.min(place, this.#shown.length - 1))] ?? "");
  }

  /** @param {string} id */
  #moveTo(id) {
    this.#cells.get(this.#current)?.element.classList.remove("current");
    this.#current = id;
    const element = this.#cells.get(id)?.element;
    element?.classList.add("current");
    element?.scrollIntoView({ block: "nearest" });
    this.grid.setAttribute("aria-activedescendant", element?.id ?? "");
    this.#describe(id);
  }

  /** @param {string} id */
  #describe(id) {
    const [cell, count, all] = [this.#cells.get(id), this.#shown.length, this.#cells.size];
    const share = count < all ? `${number(count)} of ${number(all)} shown. ` : "";
    const hint = count > 0 ? "Click a cell, or use the arrow keys and Enter." : "";
    fill(this.#caption, share, cell?.element.isConnected ? cell.element.title : hint);
  }
}
