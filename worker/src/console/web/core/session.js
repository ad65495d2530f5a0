// Who is signed in, and what they may do.

import { ApiError, get } from "./api.js";
import { redraw } from "./dom.js";
import { forgetAll } from "./live.js";
import { prefer, preference } from "./storage.js";
import { reason } from "./text.js";

/** @type {{me?: Api.Me, needsToken: boolean, problem: string}} */
export const session = { needsToken: false, problem: "" };

/** @param {string} permission */
export const may = (permission) => session.me?.permissions.includes(permission) ?? false;

export async function identify() {
  try {
    Object.assign(session, { me: await get("me"), needsToken: false, problem: "" });
  } catch (error) {
    const status = error instanceof ApiError ? error.status : 0;
    if (status === 403 && preference("token")) signOut(reason(error));
    else if (status !== 401) session.problem = reason(error);
  }
  redraw();
}

/** @param {string} token */
export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return signOut("A token has only ASCII characters, and no spaces");
  prefer("token", token);
  await identify();
}

export function signOut(problem = "") {
  prefer("token", "");
  Object.assign(session, { me: undefined, needsToken: true, problem });
  forgetAll();
  redraw();
}

addEventListener("unauthorized", (event) => {
  signOut(preference("token") ? reason(/** @type {CustomEvent} */ (event).detail) : session.problem);
});
