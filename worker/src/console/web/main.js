// Picks the page for the address, and keeps it drawn.

import { drawWith, h, redraw, render } from "./core/dom.js";
import { refresh, settle } from "./core/live.js";
import { decode, here, to } from "./core/router.js";
import { keepingPlace } from "./core/scroll.js";
import { identify, session } from "./core/session.js";
import { reason } from "./core/text.js";
import { batchesPage, batchPage } from "./pages/batches.js";
import { commandPage } from "./pages/command.js";
import { commandsPage } from "./pages/commands.js";
import { editPage } from "./pages/edit.js";
import { erasurePage } from "./pages/erasure.js";
import { failurePage } from "./pages/failure.js";
import { failureGroupsPage, failuresPage } from "./pages/failures.js";
import { fleetPage } from "./pages/fleet.js";
import { flowPage } from "./pages/flow.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { limitPage, limitsPage } from "./pages/limits.js";
import { auditPage, eventsPage } from "./pages/logs.js";
import { overviewPage } from "./pages/overview.js";
import { sagaPage, sagasPage } from "./pages/sagas.js";
import { schedulePage, schedulesPage } from "./pages/schedules.js";
import { searchPage } from "./pages/search.js";
import { signInView } from "./pages/sign-in.js";
import { streamPage } from "./pages/stream.js";
import { timeoutPage } from "./pages/timeout.js";
import { timeoutGroupsPage, timeoutHistoryPage, timeoutsPage } from "./pages/timeouts.js";
import { typePage, typesPage } from "./pages/types.js";
import { closeDialog } from "./ui/dialog.js";
import { listenToKeys } from "./ui/keys.js";
import { empty } from "./ui/parts.js";
import { shell } from "./ui/shell.js";

/** Each page with its section of the menu. `*` stands for an id. @type {Map<string, [string, Page]>} */
const PAGES = new Map([
  ["", ["", overviewPage]],
  ["failures", ["failures", failureGroupsPage]],
  ["failures/list", ["failures", failuresPage]],
  ["failure/*", ["failures", failurePage]],
  ["failure/*/edit", ["failures", editPage]],
  ["commands", ["commands", commandsPage]],
  ["commands/types", ["commands", typesPage]],
  ["command/*", ["commands", commandPage]],
  ["flow/*", ["commands", flowPage]],
  ["type/*", ["commands", typePage]],
  ["stream/*", ["commands", streamPage]],
  ["batches", ["batches", batchesPage]],
  ["batch/*", ["batches", batchPage]],
  ["limits", ["limits", limitsPage]],
  ["limit/*", ["limits", limitPage]],
  ["schedules", ["schedules", schedulesPage]],
  ["schedule/*", ["schedules", schedulePage]],
  ["sagas", ["sagas", sagasPage]],
  ["saga/*", ["sagas", sagaPage]],
  ["timeouts", ["timeouts", timeoutsPage]],
  ["timeouts/groups", ["timeouts", timeoutGroupsPage]],
  ["timeouts/history", ["timeouts", timeoutHistoryPage]],
  ["timeout/*", ["timeouts", timeoutPage]],
  ["jobs", ["jobs", jobsPage]],
  ["job/*", ["jobs", jobPage]],
  ["fleet", ["fleet", fleetPage]],
  ["events", ["events", eventsPage]],
  ["audit", ["audit", auditPage]],
  ["erasure", ["erasure", erasurePage]],
  ["search", ["search", searchPage]],
]);

/** @type {Page} */
const missingPage = () => () => empty("There is no such page", h("a", { href: to("") }, "Go to the overview"));

/** @type {{path: string, section: string, view: ReturnType<Page>} | undefined} */
let open;

function view() {
  if (!session.me) return signInView();
  const { path, query } = here();
  if (open?.path !== path) {
    const parts = path.split("/");
    const [section, page] = PAGES.get(path) ?? PAGES.get(parts.toSpliced(1, 1, "*").join("/")) ?? ["?", missingPage];
    open = { path, section, view: page(decode(parts[1] ?? "")) };
    closeDialog();
  }
  try {
    return shell(open.section, path, open.view(query));
  } catch (error) {
    console.error(error);
    return shell(open.section, path, empty("This page cannot be shown", reason(error), "bad"));
  }
}

drawWith(() => {
  keepingPlace(() => render(/** @type {Element} */ (document.getElementById("console")), view()));
  settle();
  document.title = [document.querySelector("h1")?.textContent, "Ackwell"].filter(Boolean).join(" · ");
});
listenToKeys();
identify();
addEventListener("online", refresh);
// Each drawing moves the relative times on, and asks for the answers that are due.
setInterval(() => document.hidden || redraw(), 1000);
