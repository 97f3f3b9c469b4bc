/** The entry of a plugin's bundle: the contract's exports, which it gives to interpreter.js. */

import plugin from "warpline:plugin";
import { grants, release, serve, unsigned } from "./host.js";
import { ConfigError, Failure, MetadataError } from "./index.js";
import { describeColumn, describePlugin, generateJson, host } from "./runtime.js";

/** @import * as rows from "warpline:generator/rows@1.1.0" */
/** @import * as wit from "warpline:generator/scheduling-metadata@1.1.0" */
/** @import { Metadata } from "./types.d.ts" */

const { crash, show } = warplineHost;
const description = describePlugin(plugin);

/**
 * What the plugin's set-up returned. The host copies it into each instance, with the rest of memory.
 *
 * @type {unknown}
 */
let prepared;

const generator = {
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
        row.finish(await generateJson(plugin, config, prepared, serve(row)));
      } catch (error) {
        const { code, message, retryable } = error instanceof Failure ? error : crash(error);
        row.fail({ code, message, retryable });
      }
    }
  },
};

const schedulingMetadata = {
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

const setUp = {
  /** @param {rows.Column} column */
  async run(column) {
    try {
      prepared = await plugin.setUp?.(enter(column));
      return plugin.setUp !== undefined;
    } catch (error) {
      throw error instanceof ConfigError || error instanceof Failure ? error.message : crash(error);
    }
  },
};

warplineHost.exports = { generator, schedulingMetadata, setUp };

/**
 * Connects the grants, which a module's top level does not have.
 *
 * @param {rows.Column} column
 * @returns {unknown} The column's configuration.
 */
function enter(column) {
  host.grants = () => grants;
  return JSON.parse(column.config());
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
