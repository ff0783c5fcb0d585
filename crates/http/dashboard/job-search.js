// Finds the newest jobs that pass a filter. The master looks at only so many jobs for one page, so
// an empty page does not mean that there are none.

import { pause, read } from "./api.js";
import { latestCounts, mayBeRunning } from "./format.js";
import { whenChanged } from "./live.js";

/** @typedef {import("./api.js").Job} Job */
/**
 * @typedef {object} Found
 * @property {Job[]} jobs Newest first.
 * @property {?string} next The `before` for older jobs, or null if there are none.
 * @property {boolean} partial The token may read only its own jobs.
 * @property {boolean} isSearching More may yet be found.
 */

/** The pause between two searches, for each page that the previous search had to read. */
const REFRESH_MS = 2000;

/** @param {Job} job */
const mayChange = (job) => Object.keys(latestCounts(job)).some(mayBeRunning);

/**
 * Shows the jobs as they are found, and then keeps them up to date.
 * @param {Record<string, string>} filter As for the API.
 * @param {number} count
 * @param {AbortSignal} signal
 * @param {(found: Found) => void} show
 */
export async function followJobs(filter, count, signal, show) {
  const showIfChanged = whenChanged(show);
  /** @type {?Found} */
  let last = null;
  /** No job before this jid can have changed since the last search. */
  let settledBefore = "";
  for (;;) {
    /** @type {Found} */
    const found = { jobs: [], next: filter.before, partial: false, isSearching: true };
    /** @type {string[]} */
    const cursors = [];
    while (found.isSearching) {
      const query = { ...filter, before: found.next, limit: count - found.jobs.length };
      const { jobs, next, partial } = await read("jobs", { signal, query });
      found.jobs.push(...jobs);
      Object.assign(found, { next, partial });
      found.isSearching = next !== null && found.jobs.length < count;
      cursors.push(next ?? "");
      if (found.isSearching && last && next <= settledBefore) appendOlder(found, last, count);
      if (!last || !found.isSearching) showIfChanged(found);
    }
    // With a filter by status no job is settled: an open job that was not found may match later.
    const changing = [cursors[0], ...found.jobs.filter(mayChange).map((job) => job.jid)];
    settledBefore = filter.status ? "" : changing.sort()[0];
    await pause(REFRESH_MS * (last ? cursors.length : 1), signal);
    last = found;
  }
}

/**
 * Completes a search with the older jobs that an earlier one has found.
 * @param {Found} found
 * @param {Found} earlier
 * @param {number} count
 */
function appendOlder(found, earlier, count) {
  const all = [...found.jobs, ...earlier.jobs.filter((job) => job.jid < (found.next ?? ""))];
  found.jobs = all.slice(0, count);
  found.next = all.length > count ? all[count - 1].jid : earlier.next;
  found.isSearching = false;
}
