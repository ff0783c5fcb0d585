// The form for a job, beside the minions that it would go to.

import { ask, idempotency, pause, Refusal } from "./api.js";
import { card, field, fill, h, problem, select } from "./dom.js";
import { number, several } from "./format.js";

const NAMES = 120;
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
  const all = { minions: /** @type {string[]} */ ([]), unknown: /** @type {string[]} */ ([]) };
  let after = "";
  do {
    const page = await ask("preview", { signal, body: { ...target, after } });
    all.minions.push(...page.minions);
    [all.unknown, after] = [page.unknown, page.next];
  } while (after);
  return all;
}

/** @param {import("./api.js").Visit} visit */
export async function newJobPage({ root, signal, query }) {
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
  const go = h("button", { type: "submit", class: "primary", disabled: true }, "Run");
  const [preview, trouble] = [h("div", { "aria-live": "polite" }), h("div")];
  let [looking, headers] = [new AbortController(), idempotency()];

  const chosen = () => ({ target: target.value.trim(), target_type: type.value });
  const takesCommand = () => call.value.startsWith("cmd.") && call.value !== "cmd.script";

  async function look() {
    looking.abort();
    looking = new AbortController();
    const own = AbortSignal.any([signal, looking.signal]);
    [go.disabled, go.textContent] = [true, "Run"];
    const hint = (/** @type {string} */ text) => fill(preview, h("p", { class: "empty" }, text));
    if (!chosen().target) return hint("Write a target to see its minions.");
    try {
      await pause(200, own);
      const { minions, unknown } = await matching(chosen(), own);
      const names = minions.slice(0, NAMES).map((id) => h("li", {}, id));
      const rest = minions.length - NAMES;
      fill(
        preview,
        h("p", {}, h("b", {}, several(minions.length, "minion")), ", as things stand now."),
        unknown.length > 0 && problem(`No accepted key has the id ${unknown.join(" or ")}.`),
        h("ul", { class: "ids" }, names, rest > 0 && h("li", {}, `and ${number(rest)} more`)),
      );
      [go.disabled, go.textContent] = [false, `Run on ${several(minions.length, "minion")}`];
    } catch (error) {
      if (error instanceof Refusal && error.code === "no_match") hint("No minion matches.");
      else if (!own.aborted) fill(preview, problem(error));
    }
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const lines = others.value.split("\n").filter((line) => line.trim());
    const size = { [batch.value.endsWith("%") ? "percent" : "size"]: parseInt(batch.value, 10) };
    const body = {
      ...chosen(),
      function: call.value.trim(),
      arguments: takesCommand() ? [command.value, ...lines] : lines,
      batch: batch.value ? { ...size, max_failures: failures.valueAsNumber || null } : null,
      delivery_wait_ms: ms(wait),
      deadline_ms: ms(deadline),
    };
    try {
      location.hash = `#/jobs/${(await ask("jobs", { body, headers })).jid}`;
    } catch (error) {
      fill(trouble, problem(error));
    }
  }

  function oninput() {
    headers = idempotency();
    [commandField.hidden, command.required] = [!takesCommand(), takesCommand()];
    failures.disabled = !batch.value;
  }

  const suggestions = COMMON.map((value) => h("option", { value }));
  const form = h(
    "form",
    { class: "card", onsubmit, oninput },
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
