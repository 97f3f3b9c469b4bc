/**
 * How jco's bundler, Rolldown, joins the SDK, the plugin and its npm dependencies into one script.
 * jco is stopped there: `warpline plugin build` loads the script into an interpreter that it has.
 */

import { writeFileSync } from "node:fs";
import { SourceMap, isBuiltin } from "node:module";
import { dirname, relative, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

const sdk = dirname(fileURLToPath(import.meta.url));
const project = resolve(sdk, "../..");

/** @typedef {{ code: string, imports: string[], map: import("node:module").SourceMapPayload }} Chunk */
/**
 * @typedef {object} Bundler
 * @property {() => Iterable<string>} getModuleIds
 * @property {(id: string) => { importedIds: string[] } | null} getModuleInfo
 * @property {(source: string, importer?: string) => Promise<{ id: string } | null>} resolve
 */

/**
 * What each module was imported as.
 *
 * @type {Map<string, string>}
 */
const specifiers = new Map();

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

/**
 * Says who needs a module that could not be bundled. jco puts modules of its own between the two.
 *
 * @param {Bundler} bundler
 * @param {string} missing
 */
function explain(bundler, missing) {
  const isJcos = (/** @type {string} */ id) => !id.startsWith("/") || id.includes("/@bytecodealliance/");
  const modules = [...bundler.getModuleIds()];
  // A Set's loop also visits what is added during it.
  const chain = new Set([missing]);
  for (const id of chain) {
    const importers = modules.filter((each) => bundler.getModuleInfo(each)?.importedIds.includes(id));
    const importer = importers.find((each) => !isJcos(each));
    if (importer !== undefined) {
      const name = specifiers.get(id) ?? id;
      const [, inPackage] = importer.match(/.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/) ?? [];
      const who = inPackage ? `the package \`${inPackage}\`` : relative(project, importer);
      const why =
        id !== missing || isBuiltin(name)
          ? "a part of Node.js that a plugin does not have"
          : "which is not installed; run `npm install`";
      return `${who} cannot be built in: it needs \`${name}\`, ${why}`;
    }
    importers.forEach((each) => chain.add(each));
  }
  return `the plugin needs \`${missing}\`, which a plugin does not have`;
}

export default {
  resolve: { alias: { "warpline:plugin": resolve(project, "plugin.js") } },
  // jco's older default would rewrite async functions, and so drop their names from backtraces.
  transform: { target: "es2022", define: { "import.meta": "{}" } },
  output: {
    sourcemap: "hidden",
    /** @type {(source: string, map: string) => string} */
    sourcemapPathTransform: (source, map) => relative(project, resolve(dirname(map), source)),
  },
  plugins: [
    {
      name: "warpline",
      /**
       * @this {Bundler}
       * @param {string} source
       * @param {string} [importer]
       */
      async resolveId(source, importer) {
        const found = await this.resolve(source, importer);
        specifiers.set(found?.id ?? source, source);
        return found;
      },
      /**
       * @this {Bundler}
       * @param {unknown} _
       * @param {Record<string, Chunk>} files
       */
      generateBundle(_, files) {
        const chunk = files["component.js"];
        for (const cause of new Set(chunk.imports.map((missing) => explain(this, missing)))) {
          process.stderr.write(`error: ${cause}\n`);
        }
        // The table shares the first line, so that the others keep their numbers.
        const table = `warplineHost.sourceLines = ${JSON.stringify(sourceLines(chunk))}; `;
        const script = table + chunk.code.replace(/^export \{\s*\};$/m, "");
        writeFileSync(String(process.env.WARPLINE_BUNDLE), script);
        process.exit(chunk.imports.length > 0 ? 1 : 0);
      },
    },
  ],
};
