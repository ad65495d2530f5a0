// What the browser remembers. A browser may refuse, and then it lasts until the page is left.

/** The token is kept for this tab alone. @param {string} name */
const shelf = (name) => (name === "token" ? sessionStorage : localStorage);

/** @type {Map<string, string>} */
const unsaved = new Map();

/** @param {string} name */
export function preference(name) {
  try {
    return unsaved.get(name) ?? shelf(name).getItem(`ackwell.${name}`) ?? "";
  } catch {
    return "";
  }
}

/** @param {string} name @param {string} value */
export function prefer(name, value) {
  try {
    shelf(name).setItem(`ackwell.${name}`, value);
  } catch {
    unsaved.set(name, value);
  }
}
