// The fleet at a glance.

import { listen, pause, poll, read, readAll } from "./api.js";
import { Cells } from "./cells.js";
import { button, card, fill, h, table } from "./dom.js";
import { age, badge, minionLink, number, OPEN, tally } from "./format.js";
import { jobList } from "./history.js";

/** @typedef {import("./api.js").Minion} Minion */

const ROWS = 50;
/** Events tell of links. All else about a minion is read again this often. */
const RELOAD_MS = 60000;

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 */
const tile = (label, value, note) =>
  h("div", { class: "card tile" }, h("h2", {}, label), h("b", {}, value), h("small", {}, note));

/** @param {Minion} it */
const row = (it) => [
  [minionLink(it.minion), it.conflict && h("small", { class: "warning" }, it.conflict)],
  badge(it.state),
  it.os,
  it.address,
  it.version,
  it.state === "up" ? "now" : age(it.last_seen),
];

/** @param {import("./api.js").Visit} visit */
export async function fleetPage({ root, signal }) {
  /** @type {Map<string, Minion>} */
  const minions = new Map();
  const [ofFleet, ofJobs] = [0, 1].map(() => h("div", { class: "contents" }));
  const [list, recent] = [h("div"), h("div")];
  let rows = ROWS;
  const open = (/** @type {string} */ id) => minionLink(id).click();
  const cells = new Cells("Search ids, systems and addresses", open, (ids, counts) => {
    const found = ids.flatMap((id) => minions.get(id) ?? []);
    const first = ["down", "up"].flatMap((state) => found.filter((it) => it.state === state));
    const headings = ["Minion", "Link", "System", "Address", "Version", "Last seen"];
    const none = minions.size ? "No minion matches." : "There are no minions yet.";
    const more = () => {
      rows *= 4;
      cells.draw();
    };
    fill(
      list,
      table(headings, first.slice(0, rows).map(row), none),
      ids.length > rows && button(`Show more of ${number(ids.length)}`, more, { name: "more" }),
    );
    const systems = Object.entries(tally([...minions.values()].map((it) => it.os ?? "unknown")));
    const [commonest] = systems.sort((a, b) => b[1] - a[1]);
    const mix = systems.length > 1 ? `${systems.length} systems, most often ` : "all ";
    const share = Math.floor((1000 * (counts.up ?? 0)) / (minions.size || 1)) / 10;
    fill(
      ofFleet,
      tile("Minions", number(minions.size), commonest ? mix + commonest[0] : "none"),
      tile("Up", number(counts.up ?? 0), `${share}% of the fleet`),
      tile("Down", number(counts.down ?? 0), counts.down ? "listed first below" : "none"),
    );
  });
  /** @param {Minion} it */
  const show = (it) => {
    minions.set(it.minion, it);
    cells.set(it.minion, it.state, [it.os, it.address, it.version].join(" "));
  };

  /** What events have told since the list began to load, and so may be missing from it. */
  let newer = /** @type {Map<string, Partial<Minion>>} */ (new Map());
  let reloadAt = Infinity;
  async function keepLoaded() {
    for (; ; await pause(loaded ? 1000 : 10, signal)) {
      if (Date.now() < reloadAt) continue;
      [newer, reloadAt] = [new Map(), Date.now() + RELOAD_MS];
      const all = /** @type {Minion[]} */ (await readAll("minions", { signal }));
      minions.clear();
      for (const it of all) show({ ...it, ...newer.get(it.minion) });
      cells.keep((id) => minions.has(id));
      loaded = true;
    }
  }
  let loaded = false;

  fill(
    root,
    h("h1", {}, "Fleet"),
    h("div", { class: "tiles" }, ofFleet, ofJobs),
    h(
      "div",
      { class: "columns wide-first" },
      card("Minions", cells.search, cells.element, list),
      card("Latest jobs", h("a", { href: "#/jobs" }, "All jobs"), recent),
    ),
  );
  const loadJobs = () =>
    Promise.all([
      read("jobs", { signal, query: { limit: 8 } }),
      read("jobs", { signal, query: { status: OPEN.join(), since: "1d", limit: 99 } }),
    ]);
  await Promise.all([
    keepLoaded(),
    listen("brine/minion/", signal, (event) => {
      const state = event?.topic.split("/")[3];
      if (event && state === "event") return;
      const known = event && minions.get(event.data.minion);
      if (event) newer.set(event.data.minion, { state, last_seen: event.at });
      if (known) show({ ...known, ...newer.get(known.minion) });
      else reloadAt = 0;
    }),
    poll(2000, signal, loadJobs, ([latest, going]) => {
      fill(recent, jobList(latest.jobs));
      const count = `${going.jobs.length}${going.jobs.length === 99 ? "+" : ""}`;
      fill(ofJobs, tile("Open jobs", count, "of the last day"));
    }),
  ]);
}
