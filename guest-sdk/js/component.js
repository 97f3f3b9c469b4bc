/** The module that `warpline plugin build` gives to jco: the contract's exports. */

import { log, reportPanic } from "warpline:generator/diagnostics@1.0.0";
import plugin from "warpline:plugin";
import { grants, release, serve, unsigned } from "./host.js";
import { ConfigError, Failure, MetadataError } from "./index.js";
import { describeColumn, describePlugin, generateJson, host } from "./runtime.js";

/** @import * as rows from "warpline:generator/rows@1.0.0" */
/** @import * as wit from "warpline:generator/scheduling-metadata@1.0.0" */
/** @import { Metadata } from "./types.d.ts" */

const description = describePlugin(plugin);

export const generator = {
  describe: () => description,

  /** @param {rows.Column} column */
  describeColumn(column) {
    try {
      return describeColumn(plugin.describe(enter(column)));
    } catch (error) {
      throw error instanceof ConfigError ? error.message : crash(error);
    }
  },

  /**
   * @param {rows.Column} column
   * @param {rows.Batch} batch
   */
  async generate(column, batch) {
    const config = enter(column);
    for (let row; (row = batch.next()); release(row)) {
      try {
        row.finish(await generateJson(plugin, config, serve(row)));
      } catch (error) {
        const { code, message, retryable } = error instanceof Failure ? error : crash(error);
        row.fail({ code, message, retryable });
      }
    }
  },
};

export const schedulingMetadata = {
  /** @param {rows.Column} column */
  get(column) {
    try {
      return toWit(plugin.schedulingMetadata?.(enter(column)));
    } catch (error) {
      const { code, message, diagnostics, fallback } =
        error instanceof MetadataError ? error : crash(error);
      throw { code, message, diagnostics, fallback: toWit(fallback) };
    }
  },
};

/**
 * Connects the host, which cannot be called while the modules load at build time.
 *
 * @param {rows.Column} column
 * @returns {unknown} The column's configuration.
 */
function enter(column) {
  host.grants = () => grants;
  for (const level of /** @type {const} */ (["debug", "info", "warn", "error"])) {
    console[level] = (...parts) => log(level, parts.map(show).join(" "));
  }
  console.log = console.info;
  return JSON.parse(column.config());
}

/** @param {unknown} value */
function show(value) {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return isData ? JSON.stringify(value) : String(value);
  } catch {
    // A cycle, or a bigint.
    return Object.prototype.toString.call(value);
  }
}

/**
 * @param {unknown} error
 * @returns {never}
 */
function crash(error) {
  reportPanic(show(error), error instanceof Error ? backtrace(error.stack ?? "") : "");
  throw error;
}

/**
 * The author's frames, placed in the author's files. A frame is `name@bundle:line:column`.
 *
 * @param {string} stack
 */
function backtrace(stack) {
  return [...stack.matchAll(/^(.*)@.*component\.js:(\d+):\d+$/gm)]
    .map(([, name, line]) => [name || "<anonymous>", warplineSourceLines[Number(line) - 1]])
    .filter(([, place]) => place)
    .map(([name, place]) => `  at ${name} (${place})`)
    .join("\n");
}

/**
 * @param {Metadata | undefined} metadata
 * @returns {wit.Metadata | undefined}
 */
function toWit(metadata) {
  if (!metadata) return undefined;
  if (metadata.kind === "model") return { tag: "model", val: metadata.aliases };
  const weight = unsigned("weight", metadata.weight ?? 1);
  if (metadata.kind === "local") {
    return { tag: "local", val: { name: metadata.name ?? "default", weight } };
  }
  if (metadata.kind === "custom-model") return { tag: "custom-model", val: { ...metadata, weight } };
  throw new TypeError(`a kind is local, model or custom-model, and this is ${show(metadata)}`);
}
