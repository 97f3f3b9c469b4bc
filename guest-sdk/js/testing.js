/** Runs a plugin natively, against scripted answers. */

import { Failure } from "./index.js";
import { describeColumn, generateJson, host, inOrder, toJson } from "./runtime.js";

/** @import { ChatRequest, Grants, HttpRequest, Plugin, Trace } from "./types.d.ts" */

/**
 * Each call takes the next answer of its kind. Any answer may be a `Failure`.
 *
 * @typedef {object} Script
 * @property {unknown[]} [chat] Text, JSON data or a `ToolCall`.
 * @property {(string | Failure)[]} [toolResults] Those of the job's tools.
 * @property {(number[][] | Failure)[]} [embed]
 * @property {({ status?: number, headers?: [string, string][], body?: string } | Failure)[]} [http]
 * @property {Record<string, string>} [files] Granted files, by path.
 * @property {Record<string, string>} [environment] Granted variables.
 * @property {number} [number]
 * @property {bigint} [seed]
 * @property {string} [date]
 */

/**
 * What the plugin wrote, and the calls that it made, in order.
 *
 * @typedef {object} Outcome
 * @property {unknown} value
 * @property {Record<string, unknown>} sideColumns
 * @property {ChatRequest[]} chats
 * @property {string[]} toolResults
 * @property {string[][]} embedded
 * @property {HttpRequest[]} requests
 */

/** A chat answer in which the model calls a tool. */
export class ToolCall {
  /**
   * @param {string} name
   * @param {Record<string, unknown>} given Its arguments.
   */
  constructor(name, given = {}) {
    this.name = name;
    this.arguments = given;
  }
}

/**
 * Sets up and generates one row, and lets its `Failure` through. Await one run before starting the next.
 *
 * @template Config, Input, Prepared
 * @param {Plugin<Config, Input, Prepared>} plugin
 * @param {Config} config
 * @param {Record<string, unknown>} row Its values, by column name.
 * @param {Script} [script]
 * @returns {Promise<Outcome>}
 */
export async function run(plugin, config, row, script = {}) {
  const { number = 0, seed = 0n, date = "2026-01-01" } = script;
  host.grants = () => scriptedGrants(script);
  const column = plugin.describe(config);
  // A description that the host could not be given should fail here too.
  describeColumn(column);
  const input = Object.entries(column.inputs ?? {}).map(([key, source]) => {
    if (!Object.hasOwn(row, source)) {
      throw new Error(`the row has no column \`${source}\``);
    }
    return [key, JSON.parse(toJson(row[source]))];
  });

  /** @type {Outcome} */
  const outcome = {
    value: null,
    sideColumns: {},
    chats: [],
    toolResults: [],
    embedded: [],
    requests: [],
  };
  const taken = { replies: 0, toolResults: 0 };
  const prepared = await plugin.setUp?.(config);
  const text = await generateJson(/** @type {Plugin} */ (plugin), config, prepared, {
    input: Object.fromEntries(input),
    number,
    seed,
    date,
    chat(request) {
      mustDeclare("model alias", request.alias, column.modelAliases);
      outcome.chats.push(request);
      const answer = next("chat", script.chat, ++taken.replies);
      return () => toReply(toTrace(request), answer());
    },
    async converse(request, { answer, tools }) {
      mustDeclare("model alias", request.alias, column.modelAliases);
      outcome.chats.push(request);
      const own = [...(column.tools ?? []), ...tools].map((tool) => tool.name);
      for (const trace = toTrace(request); ; ) {
        const call = next("chat", script.chat, ++taken.replies)();
        if (!(call instanceof ToolCall)) return toReply(trace, call);
        if (column.toolAlias === undefined) mustDeclare("tool", call.name, own);
        const result = own.includes(call.name)
          ? await answer(call)
          : next("toolResults", script.toolResults, ++taken.toolResults)();
        outcome.toolResults.push(result);
        const id = `call${trace.length}`;
        const asked = { name: call.name, arguments: toJson(call.arguments) };
        trace.push(
          { ...message("assistant", ""), tool_calls: [{ id, type: "function", function: asked }] },
          { ...message("tool", result), tool_call_id: id },
        );
      }
    },
    embed(alias, texts) {
      mustDeclare("model alias", alias, column.modelAliases);
      return next("embed", script.embed, outcome.embedded.push(texts));
    },
    http(request) {
      const answer = next("http", script.http, outcome.requests.push(request));
      return () => {
        const { status = 200, headers = [], body = "" } = answer();
        return { status, headers, body: new TextEncoder().encode(body) };
      };
    },
    setSideColumn(name, jsonText) {
      mustDeclare("side column", name, Object.keys(column.sideColumns ?? {}));
      outcome.sideColumns[name] = JSON.parse(jsonText);
    },
  });
  return { ...outcome, value: JSON.parse(text) };
}

/**
 * @param {string} role
 * @param {unknown} text
 * @param {unknown[]} [media]
 */
function message(role, text, media = []) {
  return { role, content: [...media, { type: "text", text }] };
}

/**
 * A script reads no file, so a reference stays as it is, and bytes are given as their count.
 *
 * @param {ChatRequest} request
 */
function toTrace(request) {
  /** @type {[Trace, unknown[]]} */
  const [trace, media] = [[], []];
  for (const [kind, part] of inOrder(request)) {
    if (kind === "image" || kind === "audio") {
      const url = part instanceof Uint8Array ? `${part.length} bytes` : part;
      media.push({ type: `${kind}_url`, [`${kind}_url`]: { url } });
    } else if (kind === "history") {
      trace.push(.../** @type {Trace} */ (part));
    } else {
      trace.push(message(kind, part, media.splice(0)));
    }
  }
  return media.length > 0 ? [...trace, { role: "user", content: media }] : trace;
}

/**
 * @param {Trace} asked
 * @param {unknown} answer
 */
function toReply(asked, answer) {
  if (answer instanceof ToolCall) {
    const cause = "it calls a tool, and there is none to call";
    throw new Failure(cause, { retryable: true, code: "invalid_reply" });
  }
  const text = typeof answer === "string" ? answer.trim() : toJson(answer);
  return { text, trace: () => [...asked, message("assistant", text)] };
}

/**
 * @template T
 * @param {string} kind
 * @param {(T | Failure)[] | undefined} answers
 * @param {number} calls How many of this kind were made, with this one.
 * @returns {() => T}
 */
function next(kind, answers, calls) {
  const answer = answers?.[calls - 1];
  if (answer === undefined) {
    throw new Error(`the script has no \`${kind}\` answer left`);
  }
  return () => {
    if (answer instanceof Failure) {
      throw answer;
    }
    return answer;
  };
}

/**
 * @param {string} kind
 * @param {string} name
 * @param {string[]} [declared]
 */
function mustDeclare(kind, name, declared = []) {
  if (!declared.includes(name)) {
    throw new Error(`\`describe\` does not declare the ${kind} \`${name}\``);
  }
}

/**
 * @param {Script} script
 * @returns {Grants}
 */
function scriptedGrants({ files = {}, environment = {} }) {
  /** @param {string} path */
  const refuse = (path) => new Failure(`\`${path}\` is not granted`, { code: "not_granted" });
  return {
    readFile(path) {
      if (!Object.hasOwn(files, path)) {
        throw refuse(path);
      }
      return new TextEncoder().encode(files[path]);
    },
    listFolder(path) {
      const folder = path.replace(/\/?$/, "/");
      const inside = Object.keys(files).filter((file) => file.startsWith(folder));
      if (inside.length === 0) {
        throw refuse(path);
      }
      return [...new Set(inside.map((file) => file.slice(folder.length).split("/")[0]))].sort();
    },
    environmentVariable: (name) => environment[name],
  };
}
