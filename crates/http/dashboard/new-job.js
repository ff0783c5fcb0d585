// The form for a job, beside the minions that it would go to.

import { ask, idempotency, pause, Refusal } from "./api.js";
import { splitArguments } from "./arguments.js";
import { button, card, field, fill, h, ignoreRepeats, problem, select } from "./dom.js";
import { idList, several, takesCommand } from "./format.js";

const COMMON = [
  "cmd.run",
  "state.apply",
  "test.ping",
  "grains.items",
  "pkg.install",
  "service.restart",
  "service.status",
];

/** @type {[string, string][]} */
const TARGET_TYPES = [
  ["glob", "Glob"],
  ["list", "List of ids"],
  ["compound", "Compound"],
  ["grain", "Grain"],
  ["grain_pcre", "Grain, by regex"],
  ["pillar", "Pillar"],
  ["pillar_pcre", "Pillar, by regex"],
  ["pcre", "Regex"],
  ["ipcidr", "Address or subnet"],
  ["nodegroup", "Nodegroup"],
];

/** @param {Record<string, string | boolean>} attributes */
const input = (attributes) =>
  h("input", { spellcheck: "false", autocapitalize: "off", autocomplete: "off", ...attributes });

/** @param {HTMLInputElement} seconds */
const ms = (seconds) => (seconds.value ? Math.round(1000 * seconds.valueAsNumber) : undefined);

/**
 * @param {object} target
 * @param {AbortSignal} signal
 */
async function matching(target, signal) {
  /** @type {{ minions: string[], unknown: string[], undecided: object, digest: string }} */
  const all = { minions: [], unknown: [], undecided: {}, digest: "" };
  let after = "";
  do {
    const page = await ask("preview", { signal, body: { ...target, after } });
    all.minions.push(...page.minions);
    all.unknown = page.unknown;
    all.undecided = page.undecided;
    // Keep the first page's digest, so that a change between pages is noticed too.
    all.digest ||= page.digest;
    after = page.next;
  } while (after);
  return all;
}

/** @param {import("./api.js").Visit} visit */
export async function newJobPage({ root, signal, holder, query }) {
  const target = input({ required: true, placeholder: "web*", value: query.get("target") ?? "" });
  const type = select(TARGET_TYPES);
  const call = input({ required: true, list: "functions", value: "cmd.run" });
  const command = h("textarea", { rows: 3, spellcheck: "false", placeholder: "uptime" });
  const others = h("textarea", { rows: 2, spellcheck: "false" });
  const batch = input({ pattern: "[1-9]\\d*%?", placeholder: "all" });
  const failures = input({ type: "number", min: "1", placeholder: "never" });
  const [wait, deadline] = ["5", "default"].map((placeholder) =>
    input({ type: "number", min: "0.001", step: "any", placeholder }),
  );
  const commandField = field("Command", command);
  // Not a submit button, or Enter in any field would run the job.
  const go = ignoreRepeats(button("Run", run, { class: "primary", disabled: true }));
  const [preview, trouble] = [h("div", { "aria-live": "polite" }), h("div")];
  let [looking, headers] = [new AbortController(), idempotency()];

  const chosen = () => ({ target: target.value.trim(), target_type: type.value });
  const hasCommand = () => takesCommand(call.value.trim());
  /** Identifies the previewed minions. The master refuses the job if its target now has others. */
  let previewDigest = "";
  /**
   * Lines that look like several arguments, and that the user has said are one.
   * @type {Set<string>}
   */
  const wholeLines = new Set();
  const argumentLines = () =>
    others.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);

  async function look() {
    looking.abort();
    looking = new AbortController();
    const own = AbortSignal.any([signal, looking.signal]);
    [go.disabled, go.textContent] = [true, "Run"];
    const hint = (/** @type {string} */ text) => fill(preview, h("p", { class: "empty" }, text));
    if (!chosen().target) return hint("Write a target to see its minions.");
    try {
      await pause(200, own);
      const { minions, unknown, undecided, digest } = await matching(chosen(), own);
      const unrendered = Object.keys(undecided).sort().join(", ");
      previewDigest = digest;
      fill(
        preview,
        h("p", {}, h("b", {}, several(minions.length, "minion")), ", as things stand now."),
        unknown.length > 0 && problem(`No accepted key has the id ${unknown.join(" or ")}.`),
        unrendered !== "" && problem(`Left out, as the pillar does not render: ${unrendered}.`),
        idList(minions),
      );
      [go.disabled, go.textContent] = [false, `Run on ${several(minions.length, "minion")}`];
    } catch (error) {
      const seesAll = ["full", "read_only"].includes(holder.access);
      const none = seesAll ? "No minion matches." : "No minion that this token may see matches.";
      if (error instanceof Refusal && error.code === "no_match") hint(none);
      else if (!own.aborted) fill(preview, problem(error));
    }
  }

  /** @param {string} line */
  function askAbout(line) {
    const split = () => {
      const lines = argumentLines().flatMap((it) => (it === line ? splitArguments(it) : it));
      others.value = lines.join("\n");
      oninput();
      others.focus();
    };
    const keep = () => {
      wholeLines.add(line);
      fill(trouble);
      others.focus();
    };
    fill(
      trouble,
      problem(`Nothing was sent. This line would be one argument, but looks like several: ${line}`),
      h(
        "div",
        { class: "actions spread" },
        button("Put each on its own line", split),
        button("It is one argument", keep),
      ),
    );
  }

  async function run() {
    if (!form.reportValidity()) return;
    const lines = argumentLines();
    const doubtful = lines.find((it) => splitArguments(it).length > 1 && !wholeLines.has(it));
    if (doubtful) return askAbout(doubtful);
    const size = { [batch.value.endsWith("%") ? "percent" : "size"]: parseInt(batch.value, 10) };
    const body = {
      ...chosen(),
      function: call.value.trim(),
      // In `args`, because in `arguments` a command such as `cmd=ls; $cmd` would be a keyword.
      args: hasCommand() ? [command.value] : [],
      arguments: lines,
      preview_digest: previewDigest,
      batch: batch.value ? { ...size, max_failures: failures.valueAsNumber || null } : null,
      delivery_wait_ms: ms(wait),
      deadline_ms: ms(deadline),
    };
    go.disabled = true;
    try {
      location.hash = `#/jobs/${(await ask("jobs", { body, headers })).jid}`;
    } catch (error) {
      const isStale = error instanceof Refusal && ["conflict", "no_match"].includes(error.code);
      const stale =
        "The target matches other minions than it did, so nothing was sent. Check the preview.";
      fill(trouble, problem(isStale ? stale : error));
      if (isStale) await look();
      else go.disabled = false;
    }
  }

  function oninput() {
    headers = idempotency();
    fill(trouble);
    commandField.hidden = !hasCommand();
    command.required = hasCommand();
    failures.disabled = !batch.value;
  }

  const suggestions = COMMON.map((value) => h("option", { value }));
  const form = h(
    "form",
    { class: "card", oninput },
    h("div", { class: "row", oninput: look }, field("Target", target), field("Match by", type)),
    field("Function", call),
    h("datalist", { id: "functions" }, suggestions),
    commandField,
    field("Arguments", others, "One on each line, without quotes: nginx, or test=True."),
    h("div", { class: "row" }, [
      field("At once", batch, "A number, or 10%."),
      field("Stop after", failures, "Failures in a batch."),
      field("Delivery wait", wait, "Seconds, if it is away."),
      field("Deadline", deadline, "Seconds for each run."),
    ]),
    trouble,
    h("div", { class: "actions" }, go),
  );
  const columns = h("div", { class: "columns" }, form, card("Preview", null, preview));
  fill(root, h("h1", {}, "Run a job"), columns);
  oninput();
  target.focus();
  await look();
}
