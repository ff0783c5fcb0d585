// Jobs, newest first.

import { pause } from "./api.js";
import { card, field, fill, h, problem, select, table } from "./dom.js";
import {
  age,
  argumentsOf,
  badges,
  bar,
  latestCounts,
  OPEN,
  onlyShown,
  STATUSES,
  several,
  targetOf,
  total,
  words,
} from "./format.js";
import { followJobs } from "./job-search.js";

/** @typedef {import("./api.js").Job} Job */
/** @typedef {import("./job-search.js").Found} Found */

const PAGE = 30;

/**
 * @param {Job} job
 * @param {string} minion The minion whose run the link opens. Empty for any.
 */
function jobLink(job, minion) {
  const given = argumentsOf(job);
  const shown = h("code", {}, given.length > 200 ? `${given.slice(0, 200)}…` : given);
  const href = `#/jobs/${job.jid}${minion && `/${encodeURIComponent(minion)}`}`;
  return h("a", { href, class: "call" }, h("b", {}, job.function), " ", shown);
}

/**
 * A job's runs by status. In a list that is filtered by minion, only that minion's runs count.
 * @param {Job} job
 */
function outcomes(job) {
  const counts = job.minion_runs ?? latestCounts(job);
  const others = total(job.runs) - total(counts);
  const late = job.minion_runs ? 0 : total(job.late);
  const notes = [
    others > 0 && `${several(others, "other run")} not shown`,
    late > 0 && `${several(late, "outcome")} came late`,
    job.retry_of && "a retry",
    job.retries.length > 0 && "retried",
  ].filter(Boolean);
  return [bar(counts), badges(counts), notes.length > 0 && h("small", {}, notes.join(" · "))];
}

/**
 * The text for an empty list. It says `none` only if the search is over and saw every job.
 * @param {Found} found
 * @param {string} none
 */
function noJobs({ isSearching, partial }, none) {
  if (isSearching) return "Searching older jobs…";
  return partial ? "None of this token's own jobs is here." : none;
}

/** @param {Found} found */
const caveats = ({ jobs, isSearching, partial }) => [
  isSearching && jobs.length > 0 && h("p", { class: "caption" }, "Searching older jobs…"),
  partial && onlyShown("its own jobs"),
];

/**
 * @param {Found} found
 * @param {string} minion The minion that the jobs are filtered by, if any.
 */
export function jobList(found, minion = "") {
  const item = (/** @type {Job} */ job) => {
    const about = h("small", {}, `${targetOf(job)} · ${job.user} · `, age(job.submitted_at));
    return h("li", {}, jobLink(job, minion), about, outcomes(job));
  };
  const list =
    found.jobs.length > 0
      ? h("ul", { class: "jobs" }, found.jobs.map(item))
      : h("p", { class: "empty" }, noJobs(found, "There are no jobs yet."));
  return [list, caveats(found)];
}

/** @param {string} text */
const isGlob = (text) => /[*?[]/.test(text);

/**
 * A word is looked for anywhere in a function's name. A whole name means only that function.
 * @param {string} text
 */
const functionGlob = (text) => (!text || isGlob(text) || /\w\.\w/.test(text) ? text : `*${text}*`);

/** @param {import("./api.js").Visit} visit */
export async function historyPage({ root, signal, query }) {
  const ended = STATUSES.filter((status) => !OPEN.includes(status));
  const controls = {
    function: h("input", { type: "search", placeholder: "state.*" }),
    minion: h("input", { type: "search", placeholder: "web1, or web*" }),
    user: h("input", { type: "search", placeholder: "alice, or a*" }),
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
    const filter = { ...Object.fromEntries(given), before };
    filter.function = functionGlob(filter.function);
    const minion = isGlob(filter.minion) ? "" : filter.minion;
    // Clear the list, so that the previous filter's jobs are not taken for this filter's.
    fill(results, h("p", { class: "empty" }, "Searching…"));
    try {
      await pause(100, own);
      await followJobs(filter, PAGE, own, (found) => {
        const rows = found.jobs.map((job) => [
          jobLink(job, minion),
          h("code", { class: "short" }, targetOf(job)),
          outcomes(job),
          job.user,
          age(job.submitted_at),
        ]);
        const next = !found.isSearching && found.next;
        const newest = before && h("a", { href: address("") }, "Newest");
        const older = next && h("a", { href: address(next) }, "Older");
        fill(
          results,
          table(
            ["Job", "Target", "Runs", "User", "Submitted"],
            rows,
            noJobs(found, "No job matches."),
          ),
          caveats(found),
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
