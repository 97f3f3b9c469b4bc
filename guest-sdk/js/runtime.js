/** What a component and a native test share. */

/** @import { Column, Grants, Message, Plugin, Row, RowHost } from "./types.d.ts" */

const DESCRIPTION_VERSION = 1;

/** @type {{ grants: () => Grants }} */
export const host = {
  grants() {
    throw new Error("grants can be read only while one of the plugin's methods runs");
  },
};

/**
 * Refuses what `JSON.stringify` would quietly turn into null or nothing.
 *
 * @param {unknown} value
 * @returns {string}
 */
export function toJson(value) {
  const text = JSON.stringify(value, (_, item) => {
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new TypeError(`${item} is not a JSON value`);
    }
    return item;
  });
  if (text === undefined) {
    throw new TypeError(`expected a JSON value, found ${typeof value}`);
  }
  return text;
}

/** @param {Plugin} plugin */
export function describePlugin({ columnType, summary, configSchema }) {
  return toJson({
    version: DESCRIPTION_VERSION,
    column_type: columnType,
    summary,
    config_schema: configSchema,
  });
}

/** @param {Column} column */
export function describeColumn({ output, inputs, sideColumns, modelAliases, by, ...unknown }) {
  const [misspelt] = Object.keys(unknown);
  if (misspelt) {
    throw new TypeError(
      `\`describe\` returned the key \`${misspelt}\`; use output, inputs, sideColumns, modelAliases or by`,
    );
  }
  return toJson({
    version: DESCRIPTION_VERSION,
    output,
    inputs,
    side_columns: sideColumns,
    model_aliases: modelAliases,
    by,
  });
}

/**
 * The row's value, as JSON text.
 *
 * @param {Plugin} plugin
 * @param {unknown} config
 * @param {RowHost} rowHost
 */
export async function generateJson(plugin, config, rowHost) {
  const { random } = Math;
  Math.random = splitMix(rowHost.seed);
  try {
    return toJson(await plugin.generate(toRow(rowHost), config));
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
    async chat(alias, prompt, { system, ...options } = {}) {
      /** @type {Message[]} */
      const messages = Array.isArray(prompt) ? [...prompt] : [{ role: "user", content: prompt }];
      if (system !== undefined) {
        messages.unshift({ role: "system", content: system });
      }
      const reply = await later(rowHost.chat({ ...options, alias, messages }));
      return { ...reply, json: () => JSON.parse(reply.text) };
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
