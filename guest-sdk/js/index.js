/**
 * Write warpline generator plugins in JavaScript: `plugin.js` exports a `Plugin` as its default.
 * `console.log`, `debug`, `info`, `warn` and `error` reach the run's log.
 */

import { host } from "./runtime.js";

/**
 * @template [Config=unknown]
 * @template [Input=Record<string, unknown>]
 * @template [Prepared=unknown]
 * @typedef {import("./types.d.ts").Plugin<Config, Input, Prepared>} Plugin
 */
/**
 * @template [Input=Record<string, unknown>]
 * @typedef {import("./types.d.ts").Row<Input>} Row
 */
/** @typedef {import("./types.d.ts").Message} Message */
/** @typedef {import("./types.d.ts").Metadata} Metadata */
/** @typedef {import("./types.d.ts").Tool} Tool */
/** @typedef {import("./types.d.ts").ToolCall} ToolCall */

/** The schema of a reply's `trace()`. An output or a side column of it is stored like a built-in trace. */
export const TRACE = Object.freeze({ $ref: "warpline:trace" });

/** Fails one row. Calls reject with it too, with a `code` such as `truncated` or `invalid_reply`. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {{ retryable?: boolean, code?: string }} [options] A retryable row is generated again,
   *   with fresh answers from its models.
   */
  constructor(message, { retryable = false, code = "plugin" } = {}) {
    super(message);
    this.name = "Failure";
    this.retryable = retryable;
    this.code = code;
  }
}

/** Throw it from `describe` or `setUp` to refuse a job before it starts. */
export class ConfigError extends Error {
  name = "ConfigError";
}

/** The plugin cannot tell what the column uses. Without a fallback, the run does not start. */
export class MetadataError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {{ diagnostics?: string[], fallback?: Metadata }} [options]
   */
  constructor(code, message, { diagnostics = [], fallback } = {}) {
    super(message);
    this.name = "MetadataError";
    this.code = code;
    this.diagnostics = diagnostics;
    this.fallback = fallback;
  }
}

/**
 * The folders and environment variables that the job file grants. What is not granted throws a
 * `Failure`, or is undefined. Use it inside the plugin's methods: a module's top level runs at
 * build time.
 *
 * @type {import("./types.d.ts").Grants}
 */
export const grants = {
  readFile: (path) => host.grants().readFile(path),
  listFolder: (path) => host.grants().listFolder(path),
  environmentVariable: (name) => host.grants().environmentVariable(name),
};
