// The fleet at a glance.

import { readAll } from "./api.js";
import { Cells } from "./cells.js";
import { button, card, fill, h, table } from "./dom.js";
import { age, badge, minionLink, number, OPEN, onlyShown, tally } from "./format.js";
import { jobList } from "./history.js";
import { followJobs } from "./job-search.js";
import { listen, Reloader } from "./live.js";

/** @typedef {import("./api.js").Minion} Minion */

const ROWS = 50;
const OPEN_JOBS_COUNTED = 99;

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

/**
 * What the page shows of a minion. One that is up was last seen "now".
 * @param {Minion | undefined} it
 */
const summary = (it) => JSON.stringify(it?.state === "up" ? { ...it, last_seen: null } : it);

/** @param {import("./api.js").Visit} visit */
export async function fleetPage({ root, signal }) {
  /** @type {Map<string, Minion>} */
  const minions = new Map();
  const [ofFleet, ofJobs] = [0, 1].map(() => h("div", { class: "contents" }));
  const [list, recent] = [h("div"), h("div")];
  let rows = ROWS;
  let isPartial = false;
  const open = (/** @type {string} */ id) => minionLink(id).click();
  const cells = new Cells("Search ids, systems and addresses", open, (ids, counts) => {
    const found = ids.flatMap((id) => minions.get(id) ?? []);
    const first = ["down", "up"].flatMap((state) => found.filter((it) => it.state === state));
    const headings = ["Minion", "Link", "System", "Address", "Version", "Last seen"];
    const empty = isPartial ? "This token may see no minion." : "There are no minions yet.";
    const unmatched = isPartial ? "None of these minions matches." : "No minion matches.";
    const none = minions.size ? unmatched : empty;
    const more = () => {
      rows *= 4;
      cells.draw();
    };
    fill(
      list,
      table(headings, first.slice(0, rows).map(row), none),
      ids.length > rows && button(`Show more of ${number(ids.length)}`, more, { name: "more" }),
      isPartial && onlyShown("the minions that its rules name"),
    );
    const systems = Object.entries(tally([...minions.values()].map((it) => it.os ?? "unknown")));
    const [commonest] = systems.sort((a, b) => b[1] - a[1]);
    const mix = systems.length > 1 ? `${systems.length} systems, most often ` : "all ";
    const share = Math.floor((1000 * (counts.up ?? 0)) / (minions.size || 1)) / 10;
    fill(
      ofFleet,
      tile(
        isPartial ? "Minions in view" : "Minions",
        number(minions.size),
        commonest ? mix + commonest[0] : "none",
      ),
      tile("Up", number(counts.up ?? 0), `${share}% of ${isPartial ? "those" : "the fleet"}`),
      tile("Down", number(counts.down ?? 0), counts.down ? "listed first below" : "none"),
    );
  });
  /** @param {Minion} it */
  const show = (it) => {
    minions.set(it.minion, it);
    cells.set(it.minion, it.state, [it.os, it.address, it.version].join(" "));
  };

  /** Changes from events that came after the list began to load. The list may lack them. */
  let newer = /** @type {Map<string, Partial<Minion>>} */ (new Map());
  /** Times are shown as ages, which change by the minute. */
  let drawnInMinute = -1;
  const reloader = new Reloader();
  async function load() {
    newer = new Map();
    const { items, partial } = await readAll("minions", { signal });
    isPartial = partial;
    const all = /** @type {Minion[]} */ (items).map((it) => ({ ...it, ...newer.get(it.minion) }));
    // Drawing replaces the table, and with it the user's text selection.
    const isShown = (/** @type {Minion} */ it) => summary(it) === summary(minions.get(it.minion));
    const minute = new Date().getMinutes();
    if (drawnInMinute !== minute || all.length !== minions.size || !all.every(isShown)) {
      drawnInMinute = minute;
      minions.clear();
      all.forEach(show);
      cells.keep((id) => minions.has(id));
    }
    return all.length;
  }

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
  const openJobs = { status: OPEN.join(), since: "1d" };
  await Promise.all([
    reloader.run(signal, load),
    listen("brine/key/", signal, () => reloader.markStale()),
    listen("brine/minion/", signal, (event) => {
      const state = event?.topic.split("/")[3];
      if (event && state === "event") return;
      const known = event && minions.get(event.data.minion);
      if (event) newer.set(event.data.minion, { state, last_seen: event.at });
      if (known) show({ ...known, ...newer.get(known.minion) });
      else reloader.markStale();
    }),
    followJobs({}, 8, signal, (found) => fill(recent, jobList(found))),
    followJobs(openJobs, OPEN_JOBS_COUNTED, signal, ({ jobs, next, partial }) => {
      const note = partial ? "of this token's, in the last day" : "of the last day";
      fill(ofJobs, tile("Open jobs", `${jobs.length}${next ? "+" : ""}`, note));
    }),
  ]);
}
