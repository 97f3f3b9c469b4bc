/** What a component and a native test share. */

/** @import { ChatOptions, ChatRequest, Column, Grants, Message, Plugin, Row, RowHost } from "./types.d.ts" */

const DESCRIPTION_VERSION = 1;
const CHAT_OPTIONS = "system schema temperature topP maxTokens history images audio keepReasoning".split(" ");

/** @type {{ grants: () => Grants }} */
export const host = {
  grants() {
    throw new Error("grants can be read only while one of the plugin's methods runs");
  },
};

/**
 * Refuses what `JSON.stringify` would quietly turn into null, `{}` or nothing.
 *
 * @param {unknown} value
 * @returns {string}
 */
export function toJson(value) {
  const text = JSON.stringify(value, (_, item) => {
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new TypeError(`${item} is not a JSON value`);
    }
    const opaque = [Map, Set, Promise].find((kind) => item instanceof kind);
    if (opaque) {
      throw new TypeError(`a ${opaque.name} is not a JSON value`);
    }
    return item;
  });
  if (text === undefined) {
    throw new TypeError(`expected a JSON value, found ${typeof value}`);
  }
  return text;
}

/** @param {Plugin} plugin */
export function describePlugin({ columnType, summary, configSchema, version, grants }) {
  return toJson({
    version: DESCRIPTION_VERSION,
    column_type: columnType,
    summary,
    config_schema: configSchema,
    plugin_version: version,
    grants,
  });
}

/** @param {Column} column */
export function describeColumn(column) {
  const { output, inputs, sideColumns, modelAliases, by, toolAlias, tools, ...unknown } = column;
  const [misspelt] = Object.keys(unknown);
  if (misspelt) {
    throw new TypeError(
      `\`describe\` returned the key \`${misspelt}\`; use output, inputs, sideColumns, modelAliases, by, toolAlias or tools`,
    );
  }
  return toJson({
    version: DESCRIPTION_VERSION,
    output,
    inputs,
    side_columns: sideColumns,
    model_aliases: modelAliases,
    by,
    tool_alias: toolAlias,
    tools,
  });
}

/**
 * Each part of a request with its kind: a message's role, `history`, `image` or `audio`.
 *
 * @param {ChatRequest} request
 * @returns {[string, unknown][]}
 */
export function inOrder({ messages, history, images = [], audio = [] }) {
  /** @type {[string, unknown][]} */
  const parts = messages.map(({ role, content }) => [role, content]);
  /** @type {(kind: string, media: unknown) => [string, unknown][]} */
  const each = (kind, media) => [media].flat().map((item) => [kind, item]);
  const place = parts.length - Number(parts.at(-1)?.[0] === "user");
  parts.splice(place, 0, ...each("image", images), ...each("audio", audio));
  if (history) parts.splice(Number(parts[0]?.[0] === "system"), 0, ["history", history]);
  return parts;
}

/**
 * The row's value, as JSON text.
 *
 * @param {Plugin} plugin
 * @param {unknown} config
 * @param {unknown} prepared What its set-up returned.
 * @param {RowHost} rowHost
 */
export async function generateJson(plugin, config, prepared, rowHost) {
  const { random } = Math;
  Math.random = splitMix(rowHost.seed);
  try {
    return toJson(await plugin.generate(toRow(rowHost), config, prepared));
  } finally {
    Math.random = random;
  }
}

/**
 * @param {RowHost} rowHost
 * @returns {Row}
 */
function toRow(rowHost) {
  const { input, number, seed, date } = rowHost;
  return {
    input,
    number,
    seed,
    date,
    async chat(alias, prompt, options = {}) {
      return withJson(await later(rowHost.chat(toRequest(alias, prompt, options))));
    },
    async converse(alias, prompt, { answer, tools = [], maxToolTurns, ...options } = {}) {
      const reply = await rowHost.converse(toRequest(alias, prompt, options), {
        tools,
        maxToolTurns,
        async answer(call) {
          if (!answer) {
            throw new TypeError(`the model called \`${call.name}\`, and \`converse\` has no \`answer\``);
          }
          const result = await answer(call);
          return typeof result === "string" ? result : toJson(result);
        },
      });
      return withJson(reply);
    },
    async embed(alias, texts) {
      return later(rowHost.embed(alias, [texts].flat()));
    },
    async http(method, url, { headers = {}, body } = {}) {
      const bytes = typeof body === "string" ? new TextEncoder().encode(body) : body;
      const response = await later(rowHost.http({ method, url, headers, body: bytes }));
      const text = () => new TextDecoder().decode(response.body);
      return { ...response, text, json: () => JSON.parse(text()) };
    },
    setSideColumn: (name, value) => rowHost.setSideColumn(name, toJson(value)),
  };
}

/**
 * @param {string} alias
 * @param {string | Message[]} prompt
 * @param {ChatOptions} options
 * @returns {ChatRequest}
 */
function toRequest(alias, prompt, { system, ...options }) {
  const misspelt = Object.keys(options).find((key) => !CHAT_OPTIONS.includes(key));
  if (misspelt) {
    throw new TypeError(`\`${misspelt}\` is no option of a chat; use ${CHAT_OPTIONS.join(", ")}`);
  }
  if (typeof options.history === "string") options.history = JSON.parse(options.history || "[]");
  /** @type {Message[]} */
  const messages = Array.isArray(prompt) ? [...prompt] : [{ role: "user", content: prompt }];
  if (system !== undefined) {
    messages.unshift({ role: "system", content: system });
  }
  return { ...options, alias, messages };
}

/** @param {Omit<import("./types.d.ts").ChatReply, "json">} reply */
function withJson(reply) {
  return { ...reply, json: () => JSON.parse(reply.text) };
}

/**
 * Waiting blocks the instance, so it starts only once the plugin has made all the calls that it can.
 *
 * @template T
 * @param {() => T} wait
 */
function later(wait) {
  return Promise.resolve().then(wait);
}

/**
 * SplitMix64, as numbers from 0 up to 1.
 *
 * @param {bigint} state
 */
function splitMix(state) {
  return () => {
    state = BigInt.asUintN(64, state + 0x9e3779b97f4a7c15n);
    let bits = BigInt.asUintN(64, (state ^ (state >> 30n)) * 0xbf58476d1ce4e5b9n);
    bits = BigInt.asUintN(64, (bits ^ (bits >> 27n)) * 0x94d049bb133111ebn);
    return Number((bits ^ (bits >> 31n)) >> 11n) / 2 ** 53;
  };
}
