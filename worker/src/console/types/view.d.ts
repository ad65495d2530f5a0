// What all modules share. This is only for the type check, and is not served.

interface Tag {
  name: string;
  attributes: Record<string, unknown>;
  children: (Tag | string)[];
}
type View = Tag | string | number | false | null | undefined | View[];
type Tone = "good" | "bad" | "warn" | "busy" | "plain";
type Query = Record<string, string | undefined>;
type Params = Record<string, string | number | null | undefined>;

/** Made when its address is opened. What it returns is called for every redraw. */
type Page = (id: string) => (query: Query) => View;

/** An answer that is kept up to date. With an `error`, `data` is the last good one. */
interface Live<T> {
  data?: T;
  /** The JSON as it came. */
  text: string;
  total: number;
  /** The list was not counted to its end. */
  isMinimum?: boolean;
  error?: Error & { status: number };
  /** It answers the previous query, and stands in until the new answer has come. */
  outdated: boolean;
}

interface Column<T> {
  title: string;
  cell: (row: T) => View;
  /** `main` takes the spare width. */
  kind?: "main" | "number" | "actions" | "wide";
  /** The API's key to sort by. */
  sort?: string;
}

/** The start of a stored body. `text` is missing if it is not UTF-8. */
interface Content {
  bytes: Uint8Array;
  text?: string;
  whole: boolean;
  size?: number;
}

/** What has become of a request. With `next`, it is not final yet. */
interface Outcome {
  tone: Tone;
  text: string;
  next?: () => Promise<Outcome>;
}
