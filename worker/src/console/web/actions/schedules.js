// Trigger, pause and resume a schedule.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { may } from "../core/session.js";
import { ask, subjects } from "../ui/dialog.js";
import { perform } from "../ui/outcomes.js";
import { button } from "../ui/parts.js";

/** @param {string} name */
function trigger(name) {
  const send = () => post("schedules/{name}/trigger", { name });
  ask({
    title: "Trigger this schedule",
    body: () => [
      subjects([name]),
      h("p", "Its message is sent now, even if its previous command has not finished. Its next ticks do not change."),
    ],
    confirm: () => "Trigger",
    run: () => void perform("Trigger", name, send, "Sent"),
  });
}

/** @param {string} name */
function pause(name) {
  ask({
    title: "Pause this schedule",
    body: () => [
      subjects([name]),
      h(
        "p",
        "The schedule sends nothing until you resume it, and skips the ticks that it misses. Commands already sent continue.",
      ),
    ],
    confirm: () => "Pause",
    run: () => post("schedules/{name}/pause", { name }),
  });
}

/** @param {Api.Schedule} schedule */
export function scheduleButtons({ name, paused }, kind = "") {
  if (!may("schedules:manage")) return undefined;
  const resume = () => perform("Resume", name, () => post("schedules/{name}/resume", { name }), "Resumed");
  return [
    button("Trigger", () => trigger(name), { icon: "trigger", kind }),
    paused
      ? button("Resume", resume, { icon: "play", kind })
      : button("Pause", () => pause(name), { icon: "pause", kind }),
  ];
}
