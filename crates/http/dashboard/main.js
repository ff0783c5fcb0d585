// The frame of every page: who is signed in, and which page the address names.

import { read, sessionEvents, token } from "./api.js";
import { button, fill, h, problem } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { words } from "./format.js";
import { historyPage } from "./history.js";
import { jobPage } from "./job.js";
import { keysPage } from "./keys.js";
import { poll } from "./live.js";
import { minionPage } from "./minion.js";
import { newJobPage } from "./new-job.js";
import { signInPage } from "./sign-in.js";

/** @typedef {import("./api.js").Visit} Visit */

const [top, outage, main] = ["top", "outage", "page"].map(
  (id) => document.getElementById(id) ?? h("div"),
);
let leaving = new AbortController();

/**
 * @param {string[]} path
 * @returns {[section: string, title: string, page: (visit: Visit) => Promise<unknown>]}
 */
function route([first, id]) {
  if (first === "jobs") return id ? ["jobs", `Job ${id}`, jobPage] : ["jobs", "Jobs", historyPage];
  if (first === "minions" && id) return ["", id, minionPage];
  if (first === "keys") return ["keys", "Keys", keysPage];
  if (first === "run") return ["run", "Run a job", newJobPage];
  return ["", "Fleet", fleetPage];
}

function themeButton() {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = () => ((dataset.theme ?? preferred) === "dark" ? "light" : "dark");
  const label = () => (other() === "dark" ? "Dark" : "Light");
  const kept = localStorage.getItem("brine-theme");
  if (kept) dataset.theme = kept;
  const toggle = button(label(), () => {
    localStorage.setItem("brine-theme", other());
    dataset.theme = other();
    toggle.textContent = label();
  });
  toggle.title = "Change the theme";
  return toggle;
}

/**
 * @param {string} section
 * @param {?import("./api.js").Holder} holder
 * @param {HTMLElement} [pending]
 */
function drawTop(section, holder, pending) {
  const link = (/** @type {string} */ to, /** @type {string} */ text) =>
    h("a", { href: `#/${to}`, "aria-current": to === section && "page" }, text);
  const keys = link("keys", "Keys");
  if (pending) keys.append(pending);
  const logo = h("img", { src: "ui/icon.svg", alt: "", width: 24, height: 24 });
  const run = holder?.access !== "read_only" && link("run", "Run a job");
  fill(
    top,
    h("span", { class: "brand" }, logo, "Brine"),
    holder && h("nav", {}, link("", "Fleet"), link("jobs", "Jobs"), keys, run),
    h(
      "div",
      { class: "account" },
      holder && h("span", {}, holder.name, h("small", {}, ` · ${words(holder.access)}`)),
      themeButton(),
      holder && button("Sign out", () => signOut(null)),
    ),
  );
}

/** @param {unknown} why */
function signOut(why) {
  leaving.abort();
  token.forget();
  document.title = "Sign in · Brine";
  drawTop("", null);
  signInPage(main, why, visit);
}

async function visit() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const secret = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (secret) {
    token.set(secret, false);
    history.replaceState(null, "", "#/");
  }
  if (!token.get()) return signOut(null);

  const root = h("div");
  try {
    const [where = "", search] = location.hash.slice(2).split("?");
    const path = where.split("/").map(decodeURIComponent);
    const [section, title, page] = route(path);
    const holder = await read("whoami", { signal });
    const pending = h("span");
    document.title = `${title} · Brine`;
    drawTop(section, holder, pending);
    fill(main, root);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    // On every page, this is also what notices a master that has stopped answering.
    const loadPending = () => read("keys", { signal, query: { state: "pending", limit: 99 } });
    await Promise.all([
      page({ root, signal, holder, path, query: new URLSearchParams(search) }),
      poll(2000, signal, loadPending, ({ keys, next }) => {
        const text = `${keys.length}${next ? "+" : ""} pending`;
        fill(pending, keys.length > 0 && h("span", { class: "count" }, text));
      }),
    ]);
  } catch (error) {
    if (!signal.aborted) fill(main, problem(error), root);
  }
}

/** @param {Event} event */
const detail = (event) => (event instanceof CustomEvent ? event.detail : null);

sessionEvents.addEventListener("refused", (event) => signOut(detail(event)));
sessionEvents.addEventListener("back", () => outage.replaceChildren());
sessionEvents.addEventListener("away", (event) => {
  const cause = detail(event)?.code === "too_many" ? "is at a limit" : "does not answer";
  fill(outage, `The master ${cause}, so this page may be out of date. Trying again…`);
});
addEventListener("hashchange", visit);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
visit();
