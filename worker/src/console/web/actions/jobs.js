// Pause, resume and stop.

import { post } from "../core/api.js";
import { may } from "../core/session.js";
import { words } from "../core/text.js";
import { field } from "../ui/dialog.js";
import { select } from "../ui/filters.js";
import { perform } from "../ui/outcomes.js";
import { button } from "../ui/parts.js";

/** The most items in one job. Of a larger set, a bulk action takes the first. */
export const MAX_ITEMS = 250_000;

/** What it takes to steer a job, by the noun of its kind. @type {Record<string, string>} */
const PERMISSIONS = {
  failure: "error:messages:manage",
  timeout: "error:timeouts:manage",
  command: "commands:manage",
  data: "erasures:manage",
};

/** @param {string} rate @param {(rate: string) => void} take */
export function paceField(rate, take) {
  /** @type {[string, string][]} */
  const rates = ["1", "10", "50", "500"].map((rate) => [rate, `${rate} a second`]);
  return field("Pace", select("Pace", rate, [...rates, ["", "As fast as possible"]], take));
}

/** These ask no question, as each second counts when a replay goes wrong. @param {Api.JobView} job */
export function jobButtons({ id, kind, status, description }, size = "") {
  if (!may(PERMISSIONS[kind.split(".")[0]]) || !["Running", "Paused"].includes(status)) return undefined;
  const steer = (/** @type {string} */ verb, /** @type {string} */ past) => () =>
    perform(`${words(verb)} the job`, description, () => post(`jobs/{id}/${verb}`, { id }), past);
  return [
    status === "Running"
      ? button("Pause", steer("pause", "Paused"), { icon: "pause", kind: size })
      : button("Resume", steer("resume", "Resumed"), { icon: "play", kind: size }),
    button("Stop", steer("stop", "Stopped"), { icon: "stop", kind: `danger ${size}` }),
  ];
}
