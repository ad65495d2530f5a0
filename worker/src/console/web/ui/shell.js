// What is around every page.

import { h } from "../core/dom.js";
import { isPaused, live, outage, togglePause } from "../core/live.js";
import { go, here, to } from "../core/router.js";
import { session, signOut } from "../core/session.js";
import { reason } from "../core/text.js";
import { localZone, setZone, zone } from "../core/time.js";
import { dialog } from "./dialog.js";
import { pill, select } from "./filters.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { outcomes } from "./outcomes.js";
import { button, notice } from "./parts.js";
import { sections } from "./sections.js";

export const logo = () => h("img.logo", { src: "console/icon.svg", alt: "" });

/** @param {string} section @param {string} path @param {View} page */
export function shell(section, path, page) {
  const overview = live("overview").data;
  const jobs = live("jobs", { status: "Running,Paused", per_page: 5 });
  /** @type {Record<string, [number | undefined, Tone]>} */
  const counts = {
    failures: [overview?.unresolved_failures, "bad"],
    commands: [overview?.commands.backlog, "plain"],
    timeouts: [overview && overview.timeouts.overdue + overview.timeouts.failed, "warn"],
    jobs: [jobs.total, "busy"],
  };
  const menu = sections().map(({ path, label, icon: name }) => {
    const [count, tone] = counts[path] ?? [];
    const attributes = { key: path, href: to(path), "aria-current": path === section && "page" };
    return h("a", attributes, icon(name), h("span.label", label), !!count && pill(count, tone));
  });
  const [question, problem] = [dialog(), outage()];
  return [
    h("button.skip.button", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    h(
      "div.shell",
      h("a.brand", { href: to("") }, logo(), h("span", h("strong", "Ackwell"), h("small", overview?.fleet))),
      h("nav.menu", { "aria-label": "Sections" }, menu),
      h("header.top", finder(section), liveSwitch(!!problem)),
      h(
        "main",
        { tabindex: -1 },
        problem && notice("bad", [h("strong", `${reason(problem)}. `), "What you see may be old. Trying again…"]),
        h("div.page", { key: path }, page),
      ),
      account(),
    ),
    outcomes(),
    question,
  ];
}

/** @param {string} section */
function finder(section) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const q = /** @type {HTMLInputElement} */ (document.getElementById("find")).value.trim();
    if (q) go(to("search", { q }));
  };
  const [label, value] = ["Find an id, an order, an error…", (section === "search" && here().query.q) || ""];
  const field = { id: "find", type: "search", placeholder: label, "aria-label": "Search everything", value };
  return h(
    "form.search",
    { role: "search", onsubmit },
    icon("search"),
    h("input", { ...field, autocomplete: "off" }),
    h("kbd", "/"),
  );
}

/** @param {boolean} isCutOff */
function liveSwitch(isCutOff) {
  const [tone, label] = isPaused ? ["warn", "Paused"] : isCutOff ? ["bad", "Offline"] : ["good", "Live"];
  const title = isPaused ? "Resume automatic updates" : "Stop updating this page";
  return h("button.button.quiet", { title, onclick: togglePause }, h("i.dot", { class: tone }), label);
}

function account() {
  const { name, role, auth_enabled } = /** @type {Api.Me} */ (session.me);
  /** @type {[string, string][]} */
  const zones = [...new Set([localZone, "UTC"])].map((name) => [name, `Times in ${name}`]);
  return h(
    "footer.account",
    select("Time zone", zone, zones, setZone),
    button("Keyboard shortcuts", showKeys, { kind: "quiet keys" }),
    auth_enabled &&
      h("div.me", h("span", h("strong", name), h("small", role)), button("Sign out", signOut, { kind: "small" })),
  );
}
