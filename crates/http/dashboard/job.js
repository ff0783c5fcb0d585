// One job: a cell for each run, the results that are alike, and the run that is picked.

import { ask, pause, read, readAll } from "./api.js";
import { Cells } from "./cells.js";
import { button, card, confirm, facts, fill, h, problem } from "./dom.js";
import {
  argumentsOf,
  bar,
  jidLink,
  latestCounts,
  mayBeRunning,
  moment,
  several,
  targetOf,
  tone,
} from "./format.js";
import { Groups } from "./groups.js";
import { poll } from "./live.js";
import { offerRetry } from "./retry.js";
import { RunPanel } from "./run.js";

/** @typedef {import("./api.js").Run} Run */
/** @typedef {import("./api.js").Job} Job */

/** @param {Run} run */
const statusOf = (run) => (run.late ?? run).status;

/**
 * @param {Record<string, number>} counts
 * @param {(status: string) => boolean} wanted
 */
const sum = (counts, wanted) =>
  Object.entries(counts).reduce((all, [status, count]) => all + (wanted(status) ? count : 0), 0);

/** @param {import("./api.js").Visit} visit */
export async function jobPage({ root, signal, holder, path: [, name, wanted] }) {
  /** @type {Job} */
  let job = await read(`jobs/${encodeURIComponent(name)}`, { signal });
  /** @type {Map<string, Run>} */
  const runs = new Map();
  const [about, progress] = [h("div"), h("div")];
  const panel = new RunPanel(job, signal);
  let counts = latestCounts(job);
  const trouble = h("div");

  /** @param {string} id */
  const pick = (id) => {
    const run = runs.get(id);
    if (!run) return;
    history.replaceState(null, "", `#/jobs/${job.jid}/${encodeURIComponent(id)}`);
    cells.mark(id);
    panel.show(run);
  };
  const cancel = () => {
    const open = several(sum(counts, mayBeRunning), "run");
    const details = h("p", {}, `This stops ${open}, and kills what they have started.`);
    confirm("Cancel this job?", details, "Cancel the job", async () => {
      job = await ask(`jobs/${job.jid}/cancel`, { method: "POST" });
      drawAbout();
    });
  };
  const retry = async () => {
    actions.retry.disabled = true;
    await offerRetry(job, signal).catch((error) => fill(trouble, problem(error)));
    actions.retry.disabled = false;
  };
  /** @type {Record<string, HTMLButtonElement>} */
  const actions = {
    cancel: button("Cancel", cancel, { class: "danger", hidden: true }),
    retry: button("Retry", retry, { hidden: true }),
  };
  const drawAbout = () => {
    const given = argumentsOf(job);
    fill(
      about,
      given && h("pre", { class: "arguments", tabindex: 0 }, given),
      facts({
        Target: h("code", {}, targetOf(job)),
        Submitted: moment(job.submitted_at),
        By: job.user,
        "At once": job.batch?.size,
        "Cancelled by": job.cancelled_by,
        Jid: h("code", {}, job.jid),
        "Retry of": job.retry_of && jidLink(job.retry_of),
        "Retried as": job.retries.length > 0 && job.retries.map((jid) => [jidLink(jid), " "]),
      }),
    );
  };
  const cells = new Cells("Search minions", pick, (_, now) => {
    counts = now;
    fill(progress, bar(counts));
    const isReader = holder.access === "read_only";
    const isOpen = sum(counts, mayBeRunning) > 0;
    const hasFailed = sum(counts, (status) => ["bad", "odd"].includes(tone(status))) > 0;
    actions.cancel.hidden = isReader || !isOpen || job.cancelled_by !== null;
    actions.retry.hidden = isReader || !hasFailed;
  });
  const groups = new Groups(pick, (ids) => {
    cells.filter("", ids);
    cells.grid.focus();
  });
  /** @param {Run[]} changed */
  const take = (changed) => {
    for (const run of changed) {
      runs.set(run.minion, run);
      cells.set(run.minion, statusOf(run));
      groups.set(run);
      if (run.minion === panel.minion) panel.show(run);
    }
    if (panel.minion) return;
    // If the URL names a run, show that run or nothing, so that no other is taken for it.
    if (wanted) return runs.has(wanted) ? pick(wanted) : panel.showMissing(wanted);
    const all = [...runs.values()];
    const first = ["bad", "busy", "good", "odd"].map((it) =>
      all.find((run) => tone(statusOf(run)) === it),
    );
    pick(first.find(Boolean)?.minion ?? "");
  };

  drawAbout();
  const buttons = h("div", { class: "actions" }, actions.retry, actions.cancel);
  fill(
    root,
    h("div", { class: "title" }, h("h1", {}, job.function), buttons),
    h("div", {}, trouble, about),
    h(
      "div",
      { class: "columns" },
      h("div", { class: "stack" }, [
        card("Runs", cells.search, progress, cells.element),
        card("Results", null, groups.element),
      ]),
      panel.element,
    ),
  );

  async function followRuns() {
    take((await readAll(`jobs/${job.jid}/runs`, { signal, query: { brief: true } })).items);
    const query = { brief: true, open: true, wait_ms: 10000, cursor: 0 };
    // A lost run may yet get its real outcome.
    while ([...runs.values()].some((run) => mayBeRunning(statusOf(run)))) {
      const changes = await read(`jobs/${job.jid}/changes`, { signal, query });
      query.cursor = changes.cursor;
      take(changes.runs);
      const isBehind = changes.runs.length === 1000;
      await pause(changes.done ? 3000 : isBehind ? 0 : 100, signal);
    }
  }

  // Poll the job too, as someone else may cancel or retry it.
  const loadJob = async () => {
    job = await read(`jobs/${job.jid}`, { signal });
    return [job.cancelled_by, job.retries];
  };
  await Promise.all([followRuns(), poll(2000, signal, loadJob, drawAbout)]);
}
