/** A row's calls, over the generated bindings. It loads only inside a component. */

import { Failure } from "./index.js";
import { inOrder, toJson } from "./runtime.js";

/** @import * as rows from "warpline:generator/rows@1.1.0" */
/** @import * as wit from "warpline:generator/models@1.1.0" */
/** @import { ChatRequest, Grants, RowHost } from "./types.d.ts" */

const { grants: witGrants, http, models } = warplineHost;

/** @type {Grants} */
export const grants = {
  readFile: (path) => lift(() => witGrants.readFile(path)),
  listFolder: (path) => lift(() => witGrants.listFolder(path)),
  environmentVariable: (name) => witGrants.environmentVariable(name),
};

/**
 * @param {rows.Row} row
 * @returns {RowHost}
 */
export function serve(row) {
  return {
    input: JSON.parse(row.input()),
    number: Number(row.number()),
    seed: row.seed(),
    date: row.date(),

    chat: (request) => send(draft(request), row, readReply),

    async converse(request, { answer, tools, maxToolTurns }) {
      const call = draft(request);
      try {
        call.offerTools();
        for (const { name, description, parameters } of tools) {
          call.addTool(text(name), text(description), toJson(parameters));
        }
        if (maxToolTurns !== undefined) call.setMaxToolTurns(unsigned("maxToolTurns", maxToolTurns));
        for (;;) {
          const reply = call.send(row);
          try {
            // Other conversations may send their requests before this one waits.
            await null;
            const asked = lift(() => call.takeTurn(reply, row));
            if (!asked) return lift(() => readReply(reply));
            for (const { id, name, arguments: given } of asked) {
              call.addToolResult(id, await answer({ name, arguments: JSON.parse(given) }));
            }
          } finally {
            release(reply);
          }
        }
      } finally {
        release(call);
      }
    },

    embed(alias, texts) {
      const call = new models.EmbeddingRequest(text(alias));
      texts.forEach((each) => call.addText(text(each)));
      return send(call, row, (reply) => reply.vectors().map((vector) => [...vector]));
    },

    http({ method, url, headers, body }) {
      const call = new http.HttpRequest(text(method), text(url));
      Object.entries(headers).forEach(([name, value]) => call.addHeader(name, text(value)));
      if (body !== undefined) call.setBody(body);
      return send(call, row, (response) => ({
        status: response.status(),
        headers: response.headers(),
        body: response.body(),
      }));
    },

    setSideColumn: (name, jsonText) => row.setSideColumn(text(name), jsonText),
  };
}

/** @param {ChatRequest} request */
function draft(request) {
  const { alias, schema, temperature, topP, maxTokens, keepReasoning } = request;
  const call = new models.ChatRequest(text(alias));
  for (const [kind, part] of inOrder(request)) {
    if (kind === "system") call.addSystem(text(part));
    else if (kind === "user") call.addUser(text(part));
    else if (kind === "assistant") call.addAssistant(text(part));
    else if (kind === "history") call.addHistory(toJson(part));
    else if (kind === "image") call.addImage(media(part));
    else if (kind === "audio") call.addAudio(media(part));
    else throw new TypeError(`a role is system, user or assistant, not ${kind}`);
  }
  if (schema !== undefined) call.setJsonSchema(toJson(schema));
  if (temperature !== undefined) call.setTemperature(temperature);
  if (topP !== undefined) call.setTopP(topP);
  if (maxTokens !== undefined) call.setMaxTokens(unsigned("maxTokens", maxTokens));
  if (keepReasoning) call.keepReasoning();
  return call;
}

/**
 * @param {unknown} value
 * @returns {wit.Media}
 */
function media(value) {
  if (value instanceof Uint8Array) return { tag: "bytes", val: value };
  return { tag: "reference", val: text(value) };
}

/**
 * The reply's handle is released at once, so its trace is read now and parsed only when it is used.
 *
 * @param {wit.ChatReply} reply
 */
function readReply(reply) {
  const [answer, reasoning, trace] = [reply.text(), reply.reasoning(), reply.trace()];
  return { text: answer, reasoning, trace: () => JSON.parse(trace) };
}

/**
 * The host limits how many handles an instance holds, so none is left to the garbage collector.
 *
 * @param {Disposable} handle
 */
export function release(handle) {
  /** @type {typeof Symbol.dispose} */
  const dispose = Symbol.dispose ?? Symbol.for("dispose");
  handle[dispose]();
}

/**
 * The bindings would wrap any other number around.
 *
 * @param {string} name
 * @param {number} value
 */
export function unsigned(name, value) {
  if (value !== value >>> 0) {
    throw new RangeError(`\`${name}\` must be a whole number from 0 to ${2 ** 32 - 1}, not ${value}`);
  }
  return value;
}

/** @param {unknown} value */
function text(value) {
  if (typeof value !== "string") {
    throw new TypeError(`expected text, found ${JSON.stringify(value)}`);
  }
  return value;
}

/**
 * @template {Disposable} Reply
 * @template T
 * @param {Disposable & { send(row: rows.Row): Reply }} call
 * @param {rows.Row} row
 * @param {(reply: Reply) => T} read
 */
function send(call, row, read) {
  const reply = call.send(row);
  release(call);
  return () => {
    try {
      return lift(() => read(reply));
    } finally {
      release(reply);
    }
  };
}

/**
 * The bindings throw a result's error as the `payload` of an `Error`.
 *
 * @template T
 * @param {() => T} call
 */
function lift(call) {
  try {
    return call();
  } catch (error) {
    const { payload } = /** @type {{ payload?: rows.Failure }} */ (error);
    throw payload ? new Failure(payload.message, payload) : error;
  }
}
