/** How jco's bundler, Rolldown, joins the SDK, the plugin and its npm dependencies. */

import { SourceMap } from "node:module";
import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const sdk = dirname(fileURLToPath(import.meta.url));
const project = resolve(sdk, "../..");

/** @typedef {{ code: string, map: import("node:module").SourceMapPayload }} Chunk */

/**
 * The engine knows no source maps, so the bundle carries a table of its lines, for backtraces.
 *
 * @param {Chunk} chunk
 */
function sourceLines({ code, map }) {
  const lookup = new SourceMap(map);
  return code.split("\n").map((line, index) => {
    const entry = lookup.findEntry(index, line.length);
    const isAuthors = "originalSource" in entry && !entry.originalSource.startsWith(".warpline");
    return isAuthors ? `${entry.originalSource}:${entry.originalLine + 1}` : "";
  });
}

export default {
  external: [/^warpline:generator\//],
  resolve: { alias: { "warpline:plugin": resolve(project, "plugin.js") } },
  // jco's older default would rewrite async functions, and so drop their names from backtraces.
  transform: { target: "es2022" },
  output: {
    sourcemap: "hidden",
    /** @type {(source: string, map: string) => string} */
    sourcemapPathTransform: (source, map) => relative(project, resolve(dirname(map), source)),
  },
  plugins: [
    {
      name: "warpline-source-lines",
      /** @type {(options: unknown, files: Record<string, Chunk>) => void} */
      generateBundle(_, files) {
        const chunk = files["component.js"];
        chunk.code += `\nconst warplineSourceLines = ${JSON.stringify(sourceLines(chunk))};\n`;
        delete files["component.js.map"];
      },
    },
  ],
};
