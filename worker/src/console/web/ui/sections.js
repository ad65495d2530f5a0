// The menu.

import { may } from "../core/session.js";

/** @type {{path: string, label: string, icon: import("./icons.js").Icon, key: string, needs: string}[]} */
const SECTIONS = [
  { path: "", label: "Overview", icon: "overview", key: "o", needs: "fleet:view" },
  { path: "failures", label: "Failures", icon: "warn", key: "f", needs: "error:messages:view" },
  { path: "commands", label: "Commands", icon: "commands", key: "c", needs: "commands:view" },
  { path: "batches", label: "Batches", icon: "batches", key: "m", needs: "batches:view" },
  { path: "limits", label: "Limits", icon: "limits", key: "l", needs: "limits:view" },
  { path: "schedules", label: "Schedules", icon: "calendar", key: "s", needs: "schedules:view" },
  { path: "sagas", label: "Sagas", icon: "sagas", key: "p", needs: "sagas:view" },
  { path: "timeouts", label: "Timeouts", icon: "clock", key: "t", needs: "error:timeouts:view" },
  { path: "jobs", label: "Bulk jobs", icon: "jobs", key: "b", needs: "fleet:view" },
  { path: "fleet", label: "Fleet", icon: "fleet", key: "w", needs: "fleet:view" },
  { path: "events", label: "Event log", icon: "events", key: "e", needs: "fleet:view" },
  { path: "audit", label: "Audit log", icon: "audit", key: "a", needs: "audit:view" },
  { path: "erasure", label: "Erasure", icon: "erase", key: "r", needs: "erasures:manage" },
];

export const sections = () => SECTIONS.filter(({ needs }) => may(needs));
