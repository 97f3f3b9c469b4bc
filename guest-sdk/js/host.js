/** A row's calls, over the generated bindings. It loads only inside a component. */

import * as witGrants from "warpline:generator/grants@1.0.0";
import { HttpRequest } from "warpline:generator/http@1.0.0";
import { ChatRequest, EmbeddingRequest } from "warpline:generator/models@1.0.0";
import { Failure } from "./index.js";
import { toJson } from "./runtime.js";

/** @import * as rows from "warpline:generator/rows@1.0.0" */
/** @import { Grants, RowHost } from "./types.d.ts" */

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

    chat({ alias, messages, schema, temperature, topP, maxTokens }) {
      const call = new ChatRequest(text(alias));
      for (const { role, content } of messages) {
        if (role === "system") call.addSystem(text(content));
        else if (role === "user") call.addUser(text(content));
        else if (role === "assistant") call.addAssistant(text(content));
        else throw new TypeError(`a role is system, user or assistant, not ${role}`);
      }
      if (schema !== undefined) call.setJsonSchema(toJson(schema));
      if (temperature !== undefined) call.setTemperature(temperature);
      if (topP !== undefined) call.setTopP(topP);
      if (maxTokens !== undefined) call.setMaxTokens(unsigned("maxTokens", maxTokens));
      return send(call, row, (reply) => ({ text: reply.text(), reasoning: reply.reasoning() }));
    },

    embed(alias, texts) {
      const call = new EmbeddingRequest(text(alias));
      texts.forEach((each) => call.addText(text(each)));
      return send(call, row, (reply) => reply.vectors().map((vector) => [...vector]));
    },

    http({ method, url, headers, body }) {
      const call = new HttpRequest(text(method), text(url));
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
