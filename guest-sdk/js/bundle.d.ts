// What bundle.config.js provides to component.js.

declare module "warpline:plugin" {
  const plugin: import("./types.d.ts").Plugin;
  export default plugin;
}

/** For each line of the bundle, `file:line` in the author's source, or nothing. */
declare const warplineSourceLines: string[];
