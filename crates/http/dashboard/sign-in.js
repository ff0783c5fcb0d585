// Asks for a token.

import { token } from "./api.js";
import { field, fill, h, problem } from "./dom.js";

/**
 * @param {HTMLElement} main
 * @param {unknown} why What was wrong with the last token, if anything.
 * @param {() => void} goOn
 */
export function signInPage(main, why, goOn) {
  const attributes = { type: "password", required: true, autocomplete: "current-password" };
  const secret = h("input", { ...attributes, pattern: "\\s*[\\w\\-]+\\s*" });
  const stays = h("input", { type: "checkbox" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(secret.value.trim(), stays.checked);
    goOn();
  };
  const advice = ["On the master, ", h("code", {}, "brine token create NAME"), " makes a token."];
  fill(
    main,
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h("h1", {}, "Sign in"),
      h("p", { class: "muted" }, advice),
      why != null && problem(why),
      field("Token", secret),
      h("label", { class: "check" }, stays, "Stay signed in after this tab is closed"),
      h("button", { type: "submit", class: "primary" }, "Sign in"),
    ),
  );
  secret.focus();
}
