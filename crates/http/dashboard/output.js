// A run's output, as it comes.

import { read, send } from "./api.js";
import { button, fill, h, problem } from "./dom.js";
import { number } from "./format.js";

/** The most characters on the page. The earliest are removed to make room. */
const KEPT = 300000;
/** Bytes that are read before the user is asked whether to go on. */
const PORTION = 16 << 20;

export class Output {
  hasAny = false;
  /** True once all stored output has been read, if none of it was dropped. */
  isWhole = false;
  element = h("div", { hidden: true });
  #text = h("pre", { class: "output", tabindex: 0, role: "log", "aria-label": "Output" });
  #note = h("div", { class: "caption" });
  #tools = h("div", { class: "actions" });
  /** @type {Map<string, TextDecoder>} */
  #decoders = new Map();
  #position = 0;
  #allowed = PORTION;
  #length = 0;
  #hasGap = false;
  #isCut = false;
  #loading = Promise.resolve();
  #isAwaited = false;
  #run;

  /**
   * @param {string} path The run's path in the API.
   * @param {string} name The start of a download's file name.
   * @param {AbortSignal} signal
   * @param {(text: string) => void} onStates
   */
  constructor(path, name, signal, onStates) {
    this.#run = { path, name, signal, onStates };
    const head = h("div", { class: "card-head" }, h("h3", {}, "Output"), this.#tools);
    fill(this.element, head, this.#text, this.#note);
  }

  /**
   * Reads what is new.
   * @param {boolean} isExpected Whether to show the box while it is empty.
   */
  load(isExpected) {
    this.element.hidden = !isExpected && !this.hasAny;
    if (!this.#isAwaited) this.#loading = this.#loading.then(() => this.#readOn());
    this.#isAwaited = true;
    return this.#loading;
  }

  async #readOn() {
    this.#isAwaited = false;
    const { path, signal } = this.#run;
    let hasMore = true;
    while (hasMore && this.#position < this.#allowed) {
      const page = await read(`${path}/output`, { signal, query: { position: this.#position } });
      const text = this.#text;
      const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 24;
      for (const chunk of page.chunks) this.#add(chunk);
      if (isAtEnd) text.scrollTop = text.scrollHeight;
      [this.#position, hasMore] = [page.next, page.more];
    }
    this.isWhole = !hasMore && !this.#hasGap;
    const readMore = () => {
      this.#allowed += PORTION;
      return this.load(true);
    };
    fill(
      this.#note,
      this.#isCut && "Earlier output is left out here, and is in the download. ",
      hasMore && ["There is more after this. ", button("Read on", readMore, { class: "link" })],
    );
    if (hasMore) this.element.hidden = false;
  }

  /** @param {{ stream: string, text: string, base64?: string, gap?: number }} chunk */
  #add({ stream, text, base64, gap }) {
    if (gap) {
      this.#hasGap = true;
      this.#run.onStates("\n");
      this.#append("gap", `\n[${number(gap)} bytes of output were dropped here]\n`);
      return;
    }
    const isNew = !this.#decoders.has(stream);
    const decoder = this.#decoders.get(stream) ?? new TextDecoder();
    this.#decoders.set(stream, decoder);
    const bytes = base64
      ? Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))
      : new TextEncoder().encode(text);
    const decoded = decoder.decode(bytes, { stream: true });
    if (stream === "states") return this.#run.onStates(decoded);
    if (isNew)
      this.#tools.append(
        button(`Download ${stream}`, () => this.#download(stream), { class: "link" }),
      );
    this.#append(stream, decoded);
  }

  /**
   * @param {string} kind
   * @param {string} text
   */
  #append(kind, text) {
    [this.hasAny, this.element.hidden] = [true, false];
    const part = h("span", { class: kind }, text);
    this.#text.append(part);
    this.#length += part.textContent.length;
    while (this.#length > KEPT && this.#text.firstChild) {
      this.#length -= this.#text.firstChild.textContent?.length ?? 0;
      this.#text.firstChild.remove();
      this.#isCut = true;
    }
  }

  /** @param {string} stream */
  async #download(stream) {
    const { path, name } = this.#run;
    try {
      const response = await send(`${path}/output/raw`, { query: { stderr: stream === "stderr" } });
      const href = URL.createObjectURL(await response.blob());
      h("a", { href, download: `${name}-${stream}.txt` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    } catch (error) {
      fill(this.#note, problem(error));
    }
  }
}
