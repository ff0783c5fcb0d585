// The run that is picked: its outcome, its states or its value, and its output.

import { read } from "./api.js";
import { facts, fill, h, problem } from "./dom.js";
import { asText, badge, duration, minionLink, moment, number, OPEN } from "./format.js";
import { Output } from "./output.js";
import { States } from "./states.js";

/** @typedef {import("./api.js").Run} Run */

const LONGEST_VALUE = 200000;
/** The functions whose return value is their output, which need not be shown twice. */
const COMMANDS = ["cmd.run", "cmd.shell", "cmd.run_all", "cmd.script"];

export class RunPanel {
  minion = "";
  element = h("section", { class: "card run", "aria-label": "Run" }, [
    h("p", { class: "empty" }, "No run has started yet."),
  ]);
  #job;
  #signal;
  #leaving = new AbortController();
  /** @type {(brief: Run) => void} */
  #update = () => {};

  /**
   * @param {import("./api.js").Job} job
   * @param {AbortSignal} signal
   */
  constructor(job, signal) {
    this.#job = job;
    this.#signal = signal;
  }

  /**
   * Call it again each time that the run has changed.
   * @param {Run} brief
   */
  show(brief) {
    if (brief.minion !== this.minion) this.#open(brief.minion);
    this.#update(brief);
  }

  /** @param {string} minion */
  showMissing(minion) {
    fill(this.element, h("p", { class: "empty" }, `This job has no run on ${minion}.`));
  }

  /** @param {string} minion */
  #open(minion) {
    this.minion = minion;
    this.#leaving.abort();
    this.#leaving = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#leaving.signal]);
    const path = `jobs/${this.#job.jid}/runs/${encodeURIComponent(minion)}`;
    const [head, value, states] = [h("div"), h("div"), new States()];
    const output = new Output(path, `${this.#job.jid}-${minion}`, signal, (text) =>
      states.add(text),
    );
    const isCommand = COMMANDS.includes(this.#job.function);
    fill(this.element, head, states.element, value, output.element);

    this.#update = async (brief) => {
      const hasEnded = !OPEN.includes(brief.status);
      fill(head, describe(brief));
      try {
        await output.load(isCommand && !hasEnded);
        if (!hasEnded) return;
        /** @type {Run} */
        const whole = await read(path, { signal });
        fill(head, describe(whole));
        if (output.isWhole && (whole.late ?? whole).status !== "lost") states.end();
        const { return: returned, reason } = whole.late ?? whole;
        const isShown =
          returned === null ||
          states.hasAny ||
          (isCommand && output.hasAny) ||
          repeats(returned, reason);
        const text = asText(returned);
        const cut = text.length > LONGEST_VALUE ? "\n[The rest is in the API's answer.]" : "";
        const block = h("pre", { tabindex: 0 }, text.slice(0, LONGEST_VALUE) + cut || "(nothing)");
        fill(value, !isShown && [h("h3", {}, "Returned"), block]);
      } catch (error) {
        if (!signal.aborted) fill(value, problem(error));
      }
    };
  }
}

/**
 * Whether the value only repeats the reason, as the errors of a tree that does not compile do.
 * @param {unknown} value
 * @param {?string} reason
 */
const repeats = (value, reason) =>
  Array.isArray(value) &&
  value.length > 0 &&
  value.every((it) => typeof it === "string" && reason?.includes(it));

/** @param {Run} first */
function describe(first) {
  const run = first.late ?? first;
  const quotesSource = run.reason?.includes("\n");
  return [
    h("div", { class: "card-head" }, h("h2", {}, minionLink(run.minion)), badge(run.status)),
    first.late && h("p", { class: "reason" }, "It was given up as lost, and this came later."),
    run.reason && h(quotesSource ? "pre" : "p", { class: "reason" }, run.reason),
    facts({
      Started: run.started_at && moment(run.started_at),
      Took: run.duration_ms !== null && duration(run.duration_ms),
      "Exit code": run.retcode,
      Signal: run.signal,
      "At state": run.current_state,
      "Output dropped": run.truncated_bytes > 0 && `${number(run.truncated_bytes)} bytes`,
    }),
  ];
}
