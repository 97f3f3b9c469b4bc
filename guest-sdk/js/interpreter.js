/**
 * The module that `warpline plugin build` gives to jco, once. It holds no plugin: `load` runs the
 * bundle of one, which then provides the contract's exports.
 */

import * as diagnostics from "warpline:generator/diagnostics@1.1.0";
import * as grants from "warpline:generator/grants@1.1.0";
import * as http from "warpline:generator/http@1.1.0";
import * as models from "warpline:generator/models@1.1.0";

/** @type {typeof warplineHost} */
const host = (globalThis.warplineHost = {
  grants,
  http,
  models,
  show,
  crash,
  sourceLines: [],
  exports: /** @type {never} */ (undefined),
});

let draws = 0;
const { random } = Math;
Math.random = () => (draws++, random());

/** @type {typeof host.exports.generator} */
export const generator = {
  describe: () => host.exports.generator.describe(),
  describeColumn: (column) => host.exports.generator.describeColumn(column),
  generate: (column, batch) => host.exports.generator.generate(column, batch),
};

/** @type {typeof host.exports.schedulingMetadata} */
export const schedulingMetadata = { get: (column) => host.exports.schedulingMetadata.get(column) };

/** @type {typeof host.exports.setUp} */
export const setUp = {
  run: (column) => noticingDraws("the set-up", async () => host.exports.setUp.run(column)),
};

/** @param {string} bundle */
export async function load(bundle) {
  connectConsole();
  try {
    // All on the bundle's first line, so that its lines keep their numbers.
    const script = `(async () => { "use strict"; ${bundle}\n})()\n//# sourceURL=component.js`;
    await noticingDraws("a module's top level", () => (0, eval)(script));
  } catch (error) {
    throw `plugin.js failed at its top level: ${show(error)}\n${backtrace(error)}`.trim();
  }
  return [];
}

/**
 * Every row gets a copy of the same memory, so a generator that is seeded before the row gives the same
 * numbers in each. Nothing marks such a generator, so all that can be done is to tell its author.
 *
 * @template T
 * @param {string} place
 * @param {() => Promise<T>} run
 */
async function noticingDraws(place, run) {
  draws = 0;
  const result = await run();
  if (draws > 0) {
    console.warn(
      `${place} draws random numbers, which are the same in every row and every run; if they seed ` +
        "a generator, such as Faker's, seed it again in `generate`: faker.seed(Math.random() * 2 ** 32)",
    );
  }
  return result;
}

/** The engine's own console would keep a stream open, which cannot be copied between instances. */
function connectConsole() {
  const methods = /** @type {Record<string, unknown>} */ (/** @type {unknown} */ (console));
  for (const name of Object.keys(methods)) {
    const level = /** @type {const} */ (["debug", "warn", "error"]).find((each) => each === name);
    /** @param {unknown[]} parts */
    const print = (...parts) => diagnostics.log(level ?? "info", parts.map(show).join(" "));
    /** @type {(holds: unknown, ...parts: unknown[]) => void} */
    const assert = (holds, ...parts) => void (holds || print("Assertion failed:", ...parts));
    methods[name] = name === "assert" ? assert : print;
  }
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
  diagnostics.reportPanic(show(error), backtrace(error));
  throw error;
}

/**
 * The author's frames, placed in the author's files. A frame is `name@bundle:line:column`.
 *
 * @param {unknown} error
 */
function backtrace(error) {
  const stack = (error instanceof Error && error.stack) || "";
  return [...stack.matchAll(/^(.*)@.*component\.js:(\d+):\d+$/gm)]
    .map(([, name, line]) => [name || "<anonymous>", host.sourceLines[Number(line) - 1]])
    .filter(([, place]) => place)
    .map(([name, place]) => `  at ${name} (${place})`)
    .join("\n");
}
