// Keeps the operator's place, through updates and on going back.

import { here } from "./router.js";

/** How far each entry of the history was scrolled. @type {Map<number, number>} */
const scrolled = new Map();
let [entry, lastPlace, lastScroll] = [0, "", 0];

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  lastScroll = scrollY;
});

/** @param {() => void} draw */
export function keepingPlace(draw) {
  const isUpdate = history.state?.entry === entry;
  // With the first row in sight, new rows should be seen to arrive. Further down, they must not push the others.
  const rows = [...document.querySelectorAll("main tbody tr")];
  const anchor = rows.find((row) => row.getBoundingClientRect().top >= 0);
  const top = anchor?.getBoundingClientRect().top ?? 0;
  draw();
  if (!isUpdate) enter();
  else if (anchor?.isConnected && anchor !== rows[0]) {
    const moved = anchor.getBoundingClientRect().top - top;
    if (Math.abs(moved) >= 1) scrollBy(0, moved);
  }
}

/** Going back returns to where the page was left, and another page starts at its top. */
function enter() {
  scrolled.set(entry, lastScroll);
  entry = history.state?.entry ?? Math.random();
  history.replaceState({ entry }, "");
  const place = `${here().path} ${here().query.page}`;
  if (scrolled.has(entry) || place !== lastPlace) scrollTo(0, scrolled.get(entry) ?? 0);
  lastPlace = place;
}
