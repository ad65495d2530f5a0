// Line icons on a grid of 24.

import { h } from "../core/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const PATHS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  warn: "M12 4 2.5 20h19zM12 10v4m0 3v.1",
  commands: "m4 7 5 5-5 5m8 1h8",
  batches: "M4 4h6v6H4zm10 0h6v6h-6zM4 14h6v6H4zm10 3 2.5 2.5L21 14",
  limits: "M5 19a9 9 0 1 1 14 0m-7-5 4-5",
  calendar: "M4 6h16v14H4zm0 5h16M8 3v5m8-5v5",
  sagas:
    "M6 3a2 2 0 1 0 0 4 2 2 0 0 0 0-4m2 2h8a3.5 3.5 0 0 1 0 7H8a3.5 3.5 0 0 0 0 7h8m2-2a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  clock: `${RING}m0 4v5l3 2`,
  jobs: "m12 3 9 5-9 5-9-5zm-9 9.5 9 5 9-5M3 17l9 5 9-5",
  fleet: "M4 4h16v6H4zm0 10h16v6H4zm4-7h.1M8 17h.1",
  events: "M9 6h11M9 12h11M9 18h11M4 6h.1M4 12h.1M4 18h.1",
  audit: "M12 3 4.5 6v6c0 4 3 7.5 7.5 9 4.5-1.5 7.5-5 7.5-9V6zm-3 9 2 2 4-4",
  erase: "M8 20 3.5 15.5 14 5l6.5 6.5L12 20zm0 0h12M8.5 10.5 15 17",
  flow: "M4 5h8M7 5v14m0-7h10M7 19h13",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 5 5",
  good: `${RING}m-4 9.5 3 3 5-6`,
  bad: `${RING}m0 5v5m0 3v.1`,
  plain: `${RING}m0 8v5m0-8v.1`,
  busy: "M12 3a9 9 0 1 0 9 9",
  replay: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  edit: "m4 20 1-5L16 4l4 4L9 19zM14 6l4 4",
  archive: "M3 4h18v5H3zm2 5v11h14V9m-9 4h4",
  trigger: "M13 3 5 14h6l-1 7 9-11h-6z",
  pause: "M8 5v14m8-14v14",
  play: "M7 4v16l13-8z",
  stop: "M6 6h12v12H6z",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  empty: "M3 13 6 5h12l3 8v6H3zm0 0h5l1 3h6l1-3h5",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return h(
    "svg.icon",
    { class: `icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" },
    h("path", { d: PATHS[name] }),
  );
}
