// The minions' keys. Each change sends the fingerprint and the state that were shown, so that a key
// which has changed meanwhile is left alone.

import { ask, readAll } from "./api.js";
import { button, card, confirm, fill, h, searchBox, table } from "./dom.js";
import { badge, minionLink, number, onlyShown, several } from "./format.js";
import { listen, Reloader, whenChanged } from "./live.js";

/** @typedef {import("./api.js").Key} Key */

const ROWS = 50;
const AT_ONCE = 1000;

/** @type {Record<string, [verb: string, effect: string]>} */
const CHANGES = {
  accepted: ["Accept", "It can then take jobs, and read its pillar and all files of the master."],
  rejected: ["Reject", "It stays out until its key is deleted."],
  deleted: ["Delete", "Its link ends, and so do its open runs. It can ask again."],
};

/**
 * The changes that are offered for a key in each state, in the order of the page's sections.
 * @type {Record<string, string[]>}
 */
const OFFERED = {
  pending: ["accepted", "rejected"],
  denied: ["deleted"],
  rejected: ["deleted"],
  accepted: ["deleted"],
};

/** @param {import("./api.js").Visit} visit */
export async function keysPage({ root, signal, holder }) {
  const search = searchBox("Search ids and fingerprints");
  const lists = h("div", { class: "stack" });
  const mayChange = holder.access === "full";
  /** @type {{ items: Key[], partial: boolean }} */
  let keys = { items: [], partial: false };
  let rows = ROWS;
  const reloader = new Reloader();

  /**
   * @param {Key[]} chosen
   * @param {string} state
   */
  function change(chosen, state) {
    const [[verb, effect], [first]] = [CHANGES[state], chosen];
    const [what, shown] =
      chosen.length === 1
        ? [`the key of ${first.minion}`, first.fingerprint]
        : [several(chosen.length, "key"), chosen.map((key) => key.minion).join("\n")];
    const isOwn = first.state !== "denied";
    const details = [h("pre", { tabindex: 0 }, shown), isOwn && h("p", {}, effect)];
    confirm(`${verb} ${what}?`, details, verb, async () => {
      const changes = chosen.map((key) => ({
        minion: key.minion,
        fingerprint: key.fingerprint,
        state,
        expected_state: key.state,
      }));
      try {
        for (let start = 0; start < changes.length; start += AT_ONCE) {
          await ask("keys", { body: { changes: changes.slice(start, start + AT_ONCE) } });
        }
      } finally {
        reloader.markStale();
      }
    });
  }

  /** @param {Key} key */
  function row(key) {
    const offer = (/** @type {string} */ state) => {
      const name = `${CHANGES[state][0]} ${key.minion}`;
      return button(CHANGES[state][0], () => change([key], state), { name, "aria-label": name });
    };
    return [
      [minionLink(key.minion), key.conflict && h("small", { class: "warning" }, key.conflict)],
      h("code", { class: "print" }, key.fingerprint),
      key.address,
      key.changed_by,
      h("div", { class: "actions" }, mayChange && OFFERED[key.state].map(offer)),
    ];
  }

  /** @param {string} state */
  function section(state) {
    const all = keys.items.filter((key) => key.state === state);
    if (all.length === 0 && ["denied", "rejected"].includes(state)) return null;
    const wanted = search.value.trim().toLowerCase();
    const found = all.filter((it) =>
      `${it.minion} ${it.fingerprint}`.toLowerCase().includes(wanted),
    );
    const acceptAll = () => change(found, "accepted");
    const tools = h("div", { class: "actions spread" }, badge(state, all.length), [
      mayChange &&
        state === "pending" &&
        found.length > 1 &&
        button(`Accept these ${number(found.length)}`, acceptAll, {
          class: "primary",
          name: "all",
        }),
    ]);
    const more = () => {
      rows *= 4;
      draw();
    };
    const headings = ["Minion", "Fingerprint", "Address", "Changed by", mayChange ? "Actions" : ""];
    const subject = keys.partial ? "No key that this token may see" : "No key";
    const none = `${subject} ${all.length > 0 ? "matches" : `is ${state}`}.`;
    return card(
      state.charAt(0).toUpperCase() + state.slice(1),
      tools,
      table(headings, found.slice(0, rows).map(row), none),
      found.length > rows && button(`Show more of ${number(found.length)}`, more, { name: state }),
    );
  }

  function draw() {
    const caveat = keys.partial && onlyShown("the keys of the minions that its rules name");
    fill(lists, caveat, Object.keys(OFFERED).map(section));
  }

  search.addEventListener("input", draw);
  fill(root, h("div", { class: "title" }, h("h1", {}, "Keys"), search), lists);
  const drawIfChanged = whenChanged(draw);
  await Promise.all([
    reloader.run(signal, async () => {
      keys = await readAll("keys", { signal });
      drawIfChanged(keys);
      return keys.items.length;
    }),
    listen("brine/key/", signal, () => reloader.markStale()),
  ]);
}
