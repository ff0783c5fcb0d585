// Builds the page. A string only ever becomes a text node or an attribute, and never markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it is for
const COLOURS = /\x1b\[[0-9;]*[mK]|\r(?=\n)/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it is for
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/**
 * Drops a terminal's colours, and shows the characters that would hide or reorder text.
 * @param {string} text
 */
export function plain(text) {
  /** @param {string} unseen */
  const shown = (unseen) => {
    const code = unseen.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `\\u{${code.toString(16)}}`;
  };
  return text.replace(COLOURS, "").replace(UNSEEN, shown);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null) return [];
  return [child instanceof Node ? child : plain(String(child))];
}

/**
 * Makes an element. An attribute whose name starts with `on` takes a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | EventListener>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Replaces what an element holds. The focus stays on the link or button that has the same name.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  /** @param {Element} control */
  const name = (control) => control.getAttribute("href") ?? control.getAttribute("name");
  const active = document.activeElement;
  const focused = active && element.contains(active) ? name(active) : null;
  element.replaceChildren(...nodes(children));
  if (focused === null) return;
  const twin = [...element.querySelectorAll("a, button")].find((it) => name(it) === focused);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/**
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {Record<string, string | boolean>} attributes
 */
export function button(text, onclick, attributes = {}) {
  return h("button", { type: "button", name: text, onclick, ...attributes }, text);
}

/**
 * For a button that may answer with a new question. The second click of a double click, or a key
 * that is held down, must not confirm what nobody has read.
 * @param {HTMLButtonElement} element
 */
export function ignoreRepeats(element) {
  /** @param {UIEvent} event */
  const ignore = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  element.addEventListener("click", (event) => event.detail > 1 && ignore(event), true);
  element.addEventListener(
    "keydown",
    (event) => event.repeat && event.key === "Enter" && ignore(event),
  );
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id ||= `field-${label.toLowerCase().replace(/\W+/g, "-")}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** @param {[value: string, label: string][]} options */
export function select(options) {
  return h(
    "select",
    {},
    options.map(([value, label]) => h("option", { value }, label)),
  );
}

/** @param {string} label */
export function searchBox(label) {
  const attributes = { type: "search", placeholder: label, "aria-label": label };
  return h("input", { ...attributes, "aria-keyshortcuts": "/", spellcheck: "false" });
}

/**
 * @param {string} title
 * @param {Child} tools
 * @param {Child[]} children
 */
export function card(title, tools, ...children) {
  const head = h("div", { class: "card-head" }, h("h2", {}, title), tools);
  return h("section", { class: "card", "aria-label": title }, head, children);
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 */
export function table(headings, rows, ifEmpty) {
  if (rows.length === 0) return h("p", { class: "empty" }, ifEmpty);
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell) => h("td", {}, cell)),
    ),
  );
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div", { class: "scroll" }, whole);
}

/**
 * A list of names and values. Entries with no value are left out.
 * @param {Record<string, Child>} named
 */
export function facts(named) {
  const known = Object.entries(named).filter(([, value]) => value || value === 0);
  const pairs = known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, pairs);
}

/** @param {unknown} error */
export function problem(error) {
  const text = error instanceof Error ? error.message : String(error);
  return h("p", { class: "problem", role: "alert" }, text.charAt(0).toUpperCase() + text.slice(1));
}

/**
 * Asks for confirmation, and then calls `act`. If that fails, the dialog stays and says why.
 * @param {string} question
 * @param {Child} details
 * @param {string} verb
 * @param {() => Promise<unknown>} act
 */
export function confirm(question, details, verb, act) {
  const trouble = h("div");
  const yes = ignoreRepeats(button(verb, proceed, { class: "primary" }));
  const no = button("Go back", () => dialog.close(), { autofocus: true });
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": question, onclose: () => dialog.remove() },
    h("h2", {}, question),
    details,
    trouble,
    h("div", { class: "actions" }, no, yes),
  );
  async function proceed() {
    yes.disabled = true;
    fill(trouble);
    try {
      await act();
      dialog.close();
    } catch (error) {
      fill(trouble, problem(error));
      yes.disabled = false;
    }
  }
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * However often the result is called, `work` is done at most once in `ms`, and after the last call.
 * @param {number} ms
 * @param {() => void} work
 */
export function throttled(ms, work) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      work();
    }, ms);
  };
}
