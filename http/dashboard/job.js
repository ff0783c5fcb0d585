// One job: a cell for each run, the results that are alike, and the run that is picked.

import { ask, idempotency, pause, read, readAll } from "./api.js";
import { Cells } from "./cells.js";
import { button, card, confirm, facts, fill, h } from "./dom.js";
import { argumentsOf, bar, moment, OPEN, several, targetOf, tone } from "./format.js";
import { Groups } from "./groups.js";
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

/**
 * @param {Job} job
 * @param {Record<string, number>} counts
 */
function retry(job, counts) {
  const unsure = sum(counts, (status) => status === "lost" || OPEN.includes(status));
  const sure = sum(counts, (status) => status !== "succeeded") - unsure;
  const [force, headers] = [h("input", { type: "checkbox" }), idempotency()];
  const others = `Also on ${several(unsure, "minion")} where it may still be running`;
  const details = [
    h("p", {}, `${job.function} has ended without success on ${several(sure, "minion")}.`),
    unsure > 0 && h("label", { class: "check" }, force, others),
  ];
  confirm("Run it again there?", details, "Run again", async () => {
    const options = { method: "POST", headers, query: { force: force.checked } };
    location.hash = `#/jobs/${(await ask(`jobs/${job.jid}/retry`, options)).jid}`;
  });
}

/** @param {import("./api.js").Visit} visit */
export async function jobPage({ root, signal, holder, path: [, name, wanted] }) {
  /** @type {Job} */
  let job = await read(`jobs/${encodeURIComponent(name)}`, { signal });
  /** @type {Map<string, Run>} */
  const runs = new Map();
  const [about, progress] = [h("div"), h("div")];
  const panel = new RunPanel(job, signal);
  let counts = job.runs;

  /** @param {string} id */
  const pick = (id) => {
    const run = runs.get(id);
    if (!run) return;
    history.replaceState(null, "", `#/jobs/${job.jid}/${encodeURIComponent(id)}`);
    cells.mark(id);
    panel.show(run);
  };
  const cancel = () => {
    const open = several(
      sum(counts, (status) => status === "lost" || OPEN.includes(status)),
      "run",
    );
    const details = h("p", {}, `This stops ${open}, and kills what they have started.`);
    confirm("Cancel this job?", details, "Cancel the job", async () => {
      job = await ask(`jobs/${job.jid}/cancel`, { method: "POST" });
      drawAbout();
    });
  };
  const actions = {
    cancel: button("Cancel", cancel, { class: "danger", hidden: true }),
    retry: button("Retry", () => retry(job, counts), { hidden: true }),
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
      }),
    );
  };
  const cells = new Cells("Search minions", pick, (_, now) => {
    counts = now;
    fill(progress, bar(counts));
    const isReader = holder.access === "read_only";
    const isOpen = sum(counts, (status) => status === "lost" || OPEN.includes(status)) > 0;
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
    const all = [...runs.values()];
    const first = ["bad", "busy", "good", "odd"].map((it) =>
      all.find((run) => tone(statusOf(run)) === it),
    );
    pick(runs.has(wanted) ? wanted : (first.find(Boolean)?.minion ?? ""));
  };

  drawAbout();
  const buttons = h("div", { class: "actions" }, actions.retry, actions.cancel);
  fill(
    root,
    h("div", { class: "title" }, h("h1", {}, job.function), buttons),
    about,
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

  take(await readAll(`jobs/${job.jid}/runs`, { signal, query: { brief: true } }));
  // A lost run may yet get its real outcome.
  const isSettled = () =>
    ![...runs.values()].some((run) => [...OPEN, "lost"].includes(statusOf(run)));
  const query = { brief: true, open: true, wait_ms: 10000, cursor: 0 };
  while (!isSettled()) {
    const changes = await read(`jobs/${job.jid}/changes`, { signal, query });
    query.cursor = changes.cursor;
    take(changes.runs);
    if (
      !job.cancelled_by &&
      changes.runs.some((/** @type {Run} */ it) => it.status === "cancelled")
    ) {
      job = await read(`jobs/${job.jid}`, { signal });
      drawAbout();
    }
    const isBehind = changes.runs.length === 1000;
    await pause(changes.done ? 3000 : isBehind ? 0 : 100, signal);
  }
}
