// Users' JSON is handled as text, as parsing it would round long numbers and drop trailing zeros.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const MAX_INDENT = 40;

/** @param {string} json */
export const tokens = (json) => json.match(TOKEN) ?? [];

/** Why the text is not JSON, if it is not. @param {string} text */
export function flaw(text) {
  try {
    JSON.parse(text.replace(/^\ufeff/, ""));
    return undefined;
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** Indents JSON, and leaves any other text as it is. @param {string} text */
export function pretty(text) {
  if (flaw(text)) return text;
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  const pieces = tokens(text).map((token, index, all) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return "}]".includes(all[index + 1]) ? token : token + line();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return "{[".includes(all[index - 1]) ? token : line() + token;
    }
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
  return pieces.join("");
}

/**
 * The JSON of each value in an object, by key, or in an array, by index.
 * @param {string} json
 * @returns {Map<string | number, string>}
 */
export function members(json) {
  const found = new Map();
  let [depth, key, value] = [0, "", ""];
  for (const token of [...tokens(json).slice(1, -1), ","]) {
    if (depth === 0 && token === ":") {
      [key, value] = [value, ""];
    } else if (depth === 0 && token === ",") {
      if (value) found.set(key ? JSON.parse(key) : found.size, value);
      value = "";
    } else {
      depth += Number("{[".includes(token)) - Number("}]".includes(token));
      value += token;
    }
  }
  return found;
}
