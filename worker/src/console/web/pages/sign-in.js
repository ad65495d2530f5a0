// What is shown until the worker has said who is there.

import { h } from "../core/dom.js";
import { identify, session, signIn } from "../core/session.js";
import { field } from "../ui/dialog.js";
import { button, notice } from "../ui/parts.js";
import { logo } from "../ui/shell.js";

/** @param {Event} event */
function onsubmit(event) {
  event.preventDefault();
  signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
}

export function signInView() {
  const { needsToken, problem } = session;
  if (!needsToken && !problem) return undefined;
  const mounted = (/** @type {HTMLElement} */ element) => element.focus();
  const token = h("input", {
    name: "token",
    type: "password",
    required: true,
    autocomplete: "current-password",
    mounted,
  });
  const hint =
    "Use a token from auth.tokens in the worker's settings, or from your identity provider. Only this tab stores it.";
  return h(
    "main.gate",
    h(
      "form.card.stack",
      { onsubmit },
      logo(),
      h("h1", needsToken ? "Sign in" : "Cannot connect"),
      needsToken && field("Token", token, hint),
      problem && notice("bad", problem),
      needsToken ? h("button.button.primary", "Sign in") : button("Try again", identify),
    ),
  );
}
