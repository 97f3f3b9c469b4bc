/** A JSON Schema. */
export type Schema = Record<string, unknown>;

/**
 * A `column_type`. `Config` is the column's own keys in a job, `Input` is `row.input`, and
 * `Prepared` is what `setUp` returns.
 */
export interface Plugin<Config = unknown, Input = Record<string, unknown>, Prepared = unknown> {
  columnType: string;
  /** The plugin's own version. */
  version?: string;
  /** What it cannot work without. A job that grants less is refused, and told what to add. */
  grants?: { folders?: string[]; env?: string[]; hosts?: string[] };
  /** One sentence for people. */
  summary?: string;
  /** The host enforces it. Defaults are not filled in. */
  configSchema?: Schema;
  /** Throw a `ConfigError` to refuse a job before it starts. */
  describe(config: Config): Column;
  /** Runs once for a column. Each cell or batch starts from a copy of all that it left in memory. */
  setUp?(config: Config): Prepared | Promise<Prepared>;
  /** The row's value, as JSON data. Throw a `Failure` to fail this row alone. */
  generate(row: Row<Input>, config: Config, prepared: Prepared): unknown;
  /** Leave it out unless the declared model aliases mislead. It may throw a `MetadataError`. */
  schedulingMetadata?(config: Config): Metadata | undefined;
}

/** What one configured column reads, writes and calls. */
export interface Column {
  output: Schema;
  /** From each key of `row.input` to the column that fills it. With none, it is from scratch. */
  inputs?: Record<string, string>;
  /** The side column `draft` of the column `reply` is stored as `reply__draft`. */
  sideColumns?: Record<string, Schema>;
  /** The only aliases that the column may call. */
  modelAliases?: string[];
  /** With `batch`, the rows that are ready share one instance, which suits quick local work. */
  by?: "cell" | "batch";
  /** The entry of the job's `tool_configs` whose tools `row.converse` offers. */
  toolAlias?: string;
  /** The plugin's own tools, which `row.converse` offers too. */
  tools?: Tool[];
}

/** A tool that the plugin answers itself. */
export interface Tool {
  name: string;
  description: string;
  /** A schema of the type `object`. */
  parameters: Schema;
}

/** A model's call of one of the plugin's own tools. The host has checked its arguments. */
export interface ToolCall {
  name: string;
  arguments: Record<string, unknown>;
}

/**
 * A file's content, or a text as a cell gives it: base64, a `data:` URI, an address on a granted
 * host, or the path of a file in a granted folder or in the dataset's folder.
 */
export type Media = Uint8Array | string;

/** A conversation's messages, in the form of a built-in column's trace. */
export type Trace = Record<string, unknown>[];

/**
 * The row being generated. A call is sent as soon as it is made, so `Promise.all` makes several at
 * once. It rejects with a `Failure` if no answer came.
 */
export interface Row<Input = Record<string, unknown>> {
  /** One value for each key of the column's `inputs`. */
  readonly input: Input;
  /** The row's place in the dataset, from 0. */
  readonly number: number;
  /** Depends only on the run's seed, the column's name and the row. `Math.random` starts from it. */
  readonly seed: bigint;
  /** The date that the run recorded, as `2026-03-01`. Use it for "today". */
  readonly date: string;
  chat(alias: string, prompt: string | Message[], options?: ChatOptions): Promise<ChatReply>;
  /** As `chat`, but it offers the column's tools, and goes on until the model answers. */
  converse(alias: string, prompt: string | Message[], options?: ConverseOptions): Promise<ChatReply>;
  /** One vector for each text, in order. */
  embed(alias: string, texts: string[]): Promise<number[][]>;
  /** Reaches the hosts that the job file grants. Any status is a response, not a failure. */
  http(method: string, url: string, options?: HttpOptions): Promise<HttpResponse>;
  setSideColumn(name: string, value: unknown): void;
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

/** What is not set comes from the model's configuration. */
export interface ChatOptions {
  system?: string;
  /** Asks for JSON that meets it. The host validates the reply. */
  schema?: Schema;
  temperature?: number;
  topP?: number;
  /** The model's own `max_tokens` in the job is a ceiling on this. */
  maxTokens?: number;
  /** Earlier messages, such as a reply's `trace()`, or their JSON text. They go after the system message. */
  history?: Trace | string;
  /** They and the `audio` go before the text of the last message, which is the user's. */
  images?: Media | Media[];
  audio?: Media | Media[];
  /** Asks a model that hides its reasoning to send it. */
  keepReasoning?: boolean;
}

export interface ConverseOptions extends ChatOptions {
  /** The result of a call of the plugin's own tools, as text or JSON data. The host answers the job's. */
  answer?(call: ToolCall): unknown;
  /** Tools for this conversation alone, beside the column's. */
  tools?: Tool[];
  /** The most replies with tool calls, up to the job's `max_tool_call_turns`. It is 5 if neither is set. */
  maxToolTurns?: number;
}

export interface ChatReply {
  /** The trimmed answer, never empty or cut off. */
  text: string;
  reasoning?: string;
  /** The whole conversation, with its tool calls and this answer. */
  trace(): Trace;
  /** The answer to a request with a `schema`. */
  json<T = unknown>(): T;
}

export interface HttpOptions {
  headers?: Record<string, string>;
  body?: string | Uint8Array;
}

export interface HttpResponse {
  status: number;
  /** Names are in lower case. */
  headers: [string, string][];
  body: Uint8Array;
  text(): string;
  json<T = unknown>(): T;
}

/** What a column uses. It describes, and never controls. A weight is 1 unless set. */
export type Metadata =
  | { kind: "local"; name?: string; weight?: number }
  | { kind: "model"; aliases: string[] }
  | { kind: "custom-model"; namespace: string; name: string; version: string; weight?: number };

/** The folders and environment variables that the job file grants. */
export interface Grants {
  /** A path starts with the name under which its folder was granted: `/words/nouns.txt`. */
  readFile(path: string): Uint8Array;
  /** The names in a folder, sorted. */
  listFolder(path: string): string[];
  environmentVariable(name: string): string | undefined;
}

export type ChatRequest = Omit<ChatOptions, "system"> & { alias: string; messages: Message[] };

export interface HttpRequest {
  method: string;
  url: string;
  headers: Record<string, string>;
  body?: Uint8Array;
}

/** What serves one row: warpline, or a test's script. A call returns the function that waits for it. */
export interface RowHost extends Pick<Row, "input" | "number" | "seed" | "date"> {
  chat(request: ChatRequest): () => Omit<ChatReply, "json">;
  converse(
    request: ChatRequest,
    use: { answer(call: ToolCall): Promise<string>; tools: Tool[]; maxToolTurns?: number },
  ): Promise<Omit<ChatReply, "json">>;
  embed(alias: string, texts: string[]): () => number[][];
  http(request: HttpRequest): () => Omit<HttpResponse, "text" | "json">;
  setSideColumn(name: string, jsonText: string): void;
}
