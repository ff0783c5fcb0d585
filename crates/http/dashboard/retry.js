// The dialog for a retry. It names the minions, and the retry goes to no others.

import { ask, idempotency, Refusal, read } from "./api.js";
import { confirm, fill, h } from "./dom.js";
import { idList, several } from "./format.js";

/** @typedef {{ minions: string[], unfinished: string[], digest: string, forced_digest: string }} Plan */

/**
 * @param {import("./api.js").Job} job
 * @param {AbortSignal} signal
 */
export async function offerRetry(job, signal) {
  const path = `jobs/${job.jid}/retry`;
  const headers = idempotency();
  const force = h("input", { type: "checkbox" });
  const details = h("div");
  /** @type {Plan} */
  let plan;

  async function loadPlan() {
    plan = await read(path, { signal });
    const { minions, unfinished } = plan;
    const ended = `${job.function} has ended without success on ${several(minions.length, "minion")}.`;
    const none = `${job.function} has succeeded on every minion, in this job or another attempt.`;
    const others = `Also on ${several(unfinished.length, "minion")} where it may still be running`;
    force.checked = false;
    fill(
      details,
      h("p", {}, minions.length + unfinished.length > 0 ? ended : none),
      idList(minions),
      unfinished.length > 0 && [h("label", { class: "check" }, force, others), idList(unfinished)],
    );
  }

  await loadPlan();
  confirm("Run it again there?", details, "Run again", async () => {
    if (plan.minions.length === 0 && !force.checked) {
      throw new Error("No minion is chosen, so nothing was sent.");
    }
    const digest = force.checked ? plan.forced_digest : plan.digest;
    const query = { force: force.checked, plan_digest: digest };
    try {
      location.hash = `#/jobs/${(await ask(path, { method: "POST", headers, query })).jid}`;
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== "conflict") throw error;
      await loadPlan();
      throw new Error(
        "The runs have changed meanwhile, so nothing was sent. Check the list again.",
      );
    }
  });
}
