// One minion: its link, its key, its grains and its latest jobs.

import { Refusal, read } from "./api.js";
import { card, facts, fill, h, problem, searchBox, table } from "./dom.js";
import { age, badge } from "./format.js";
import { jobList } from "./history.js";
import { followJobs } from "./job-search.js";
import { poll } from "./live.js";

/**
 * A value on one line, with spaces at which the browser can wrap it.
 * @param {unknown} value
 */
const inLine = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 1).replace(/\n */g, " ");

/** @param {import("./api.js").Visit} visit */
export async function minionPage({ root, signal, holder, path: [, id] }) {
  const [state, about, jobs] = [0, 1, 2].map(() => h("div"));
  const grainTable = h("div", { class: "grains" });
  const search = searchBox("Search grains");
  /** @type {?object} */
  let grains = null;
  const drawGrains = () => {
    const rows = Object.entries(grains ?? {})
      .map(([name, value]) => [name, inLine(value)])
      .filter((row) => row.join(" ").toLowerCase().includes(search.value.toLowerCase()))
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([name, value]) => [h("b", {}, name), h("code", { class: "long" }, value)]);
    const none = grains ? "No grain matches." : "It has no grains that this token may read.";
    fill(grainTable, table(["Grain", "Value"], rows, none));
  };
  search.addEventListener("input", drawGrains);

  const path = `minions/${encodeURIComponent(id)}`;
  await read(path, { signal });
  // The minion's key may be deleted while the page is open, and may then come back.
  const load = () =>
    read(path, { signal }).catch((error) => {
      if (error instanceof Refusal && error.code === "not_found") return null;
      throw error;
    });
  const target = new URLSearchParams({ target: id });
  const run = h("a", { class: "button", href: `#/run?${target}` }, "Run a job here");
  const actions = h("div", { class: "actions" }, holder.access !== "read_only" && run);
  const all = h("a", { href: `#/jobs?${new URLSearchParams({ minion: id })}` }, "All jobs");
  fill(
    root,
    h("div", { class: "title" }, h("h1", {}, id), state, actions),
    about,
    h(
      "div",
      { class: "columns wide-first" },
      card("Grains", search, grainTable),
      card("Latest jobs", all, jobs),
    ),
  );
  await Promise.all([
    followJobs({ minion: id }, 8, signal, (found) => fill(jobs, jobList(found, id))),
    poll(3000, signal, load, (it) => {
      actions.hidden = it?.key.state !== "accepted";
      if (it === null) {
        fill(state, badge("deleted"));
        fill(about, problem("The key of this minion has been deleted."));
        return;
      }
      fill(state, badge(it.key.state === "accepted" ? it.state : it.key.state));
      const known = facts({
        System: it.os,
        Address: it.address,
        Master: it.master,
        Version: it.version,
        "Last seen": it.state === "up" ? "now" : age(it.last_seen),
        Key: it.key.changed_by ? `${it.key.state} by ${it.key.changed_by}` : it.key.state,
        Fingerprint: h("code", { class: "long" }, it.key.fingerprint),
      });
      fill(about, it.conflict && h("p", { class: "problem" }, it.conflict), known);
      if (JSON.stringify(it.grains) === JSON.stringify(grains) && grainTable.firstChild) return;
      grains = it.grains;
      drawGrains();
    }),
  ]);
}
