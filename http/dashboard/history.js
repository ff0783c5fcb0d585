// Jobs, newest first.

import { pause, poll, read } from "./api.js";
import { card, field, fill, h, problem, select, table } from "./dom.js";
import { age, argumentsOf, badges, bar, OPEN, STATUSES, targetOf, words } from "./format.js";

/** @typedef {import("./api.js").Job} Job */

const PAGE = 30;
/** A search looks at so many pages of the master's before it leaves the rest to "Older". */
const LOOKS = 20;

/** @param {Job} job */
function jobLink(job) {
  const given = h("code", {}, argumentsOf(job).slice(0, 200));
  return h("a", { href: `#/jobs/${job.jid}`, class: "call" }, h("b", {}, job.function), " ", given);
}

/** @param {Job[]} jobs */
export function jobList(jobs) {
  if (jobs.length === 0) return h("p", { class: "empty" }, "There are no jobs yet.");
  const item = (/** @type {Job} */ job) => {
    const about = h("small", {}, `${targetOf(job)} · ${job.user} · `, age(job.submitted_at));
    return h("li", {}, jobLink(job), about, bar(job.runs), badges(job.runs));
  };
  return h("ul", { class: "jobs" }, jobs.map(item));
}

/**
 * @param {Record<string, string>} filter
 * @param {AbortSignal} signal
 */
async function find(filter, signal) {
  const found = { jobs: /** @type {Job[]} */ ([]), next: filter.before };
  for (let look = 0; look < LOOKS && found.jobs.length < PAGE; look++) {
    const query = { ...filter, before: found.next, limit: PAGE - found.jobs.length };
    const page = await read("jobs", { signal, query });
    found.jobs.push(...page.jobs);
    found.next = page.next;
    if (!page.next) break;
  }
  return found;
}

/** @param {import("./api.js").Visit} visit */
export async function historyPage({ root, signal, query }) {
  const ended = STATUSES.filter((status) => !OPEN.includes(status));
  const controls = {
    function: h("input", { type: "search", placeholder: "state.*" }),
    minion: h("input", { type: "search", placeholder: "web*" }),
    user: h("input", { type: "search" }),
    status: select([
      ["", "Any"],
      [OPEN.join(), "Open"],
      [ended.filter((status) => status !== "succeeded").join(), "Not succeeded"],
      ...ended.map((status) => /** @type {[string, string]} */ ([status, words(status)])),
    ]),
  };
  const results = h("div");
  let search = new AbortController();

  /** @param {string} before */
  async function show(before) {
    search.abort();
    search = new AbortController();
    const own = AbortSignal.any([signal, search.signal]);
    const given = Object.entries(controls).map(([name, control]) => [name, control.value.trim()]);
    const address = (/** @type {string} */ from) =>
      `#/jobs?${new URLSearchParams([...given, ["before", from]].filter(([, value]) => value))}`;
    history.replaceState(null, "", address(before));
    // Part of a name is enough.
    const globs = given.map(([name, text]) =>
      name === "status" || !text || /[*?[]/.test(text) ? [name, text] : [name, `*${text}*`],
    );
    const load = () => find({ ...Object.fromEntries(globs), before }, own);
    try {
      await pause(100, own);
      await poll(globs.some(([, text]) => text) ? 10000 : 2000, own, load, ({ jobs, next }) => {
        const rows = jobs.map((job) => [
          jobLink(job),
          h("code", { class: "short" }, targetOf(job)),
          [bar(job.runs), badges(job.runs)],
          job.user,
          age(job.submitted_at),
        ]);
        const none = next ? "None of the latest jobs matches." : "No job matches.";
        const newest = before && h("a", { href: address("") }, "Newest");
        const older = next && h("a", { href: address(next) }, "Older");
        fill(
          results,
          table(["Job", "Target", "Runs", "User", "Submitted"], rows, none),
          h("div", { class: "actions" }, newest, older),
        );
      });
    } catch (error) {
      if (!own.aborted) fill(results, problem(error));
    }
  }

  const fields = Object.entries(controls).map(([name, control]) => {
    control.value = query.get(name) ?? "";
    return field(name.charAt(0).toUpperCase() + name.slice(1), control);
  });
  const filters = h("div", { class: "row", oninput: () => show("") }, fields);
  fill(root, h("h1", {}, "Jobs"), card("History", null, filters, results));
  await show(query.get("before") ?? "");
}
