// What bundle.config.js and interpreter.js provide to component.js.

declare module "warpline:plugin" {
  const plugin: import("./types.d.ts").Plugin;
  export default plugin;
}

/** What interpreter.js shares with the bundle that it loads. */
declare var warplineHost: {
  grants: typeof import("warpline:generator/grants@1.1.0");
  http: typeof import("warpline:generator/http@1.1.0");
  models: typeof import("warpline:generator/models@1.1.0");
  show(value: unknown): string;
  /** Reports an exception with its backtrace, and ends the instance. */
  crash(error: unknown): never;
  /** For each line of the bundle, `file:line` in the author's source, or nothing. */
  sourceLines: string[];
  exports: {
    generator: typeof import("warpline:generator/generator@1.1.0");
    schedulingMetadata: Pick<typeof import("warpline:generator/scheduling-metadata@1.1.0"), "get">;
    setUp: { run(column: import("warpline:generator/rows@1.1.0").Column): Promise<boolean> };
  };
};
