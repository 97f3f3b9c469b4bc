/** Uses each part of the JavaScript SDK. python-probe does the same, and one test runs both. */

import { ConfigError, Failure, MetadataError, TRACE, grants } from "#warpline";

/** @param {number} number */
function explode(number) {
  throw new RangeError(`no luck with ${number}`);
}

/** @type {Record<string, import("#warpline").Metadata>} */
const METADATA = {
  local: { kind: "local", name: "disk", weight: 2 },
  model: { kind: "model", aliases: ["writer"] },
  custom: { kind: "custom-model", namespace: "probe", name: "ranker", version: "v2" },
};

/** @typedef {{ metadata?: string, url?: string, tool_alias?: string, by?: "cell" | "batch" }} Config */

/** @type {import("#warpline").Plugin<Config, Record<string, string>, string[]>} */
export default {
  columnType: "probe",
  version: "2.5.0",
  grants: { folders: ["words"], env: ["PROBE_WORD"] },

  describe({ metadata, tool_alias, by = "batch" }) {
    if (metadata === "refused") {
      throw new ConfigError("this configuration is refused");
    }
    return {
      output: {},
      inputs: { action: "action" },
      sideColumns: { number: { type: "integer" }, trace: TRACE },
      modelAliases: ["writer", "vectors"],
      by,
      toolAlias: tool_alias,
      tools: [
        {
          name: "double",
          description: "Doubles a number.",
          parameters: { type: "object", properties: { n: { type: "integer" } }, required: ["n"] },
        },
      ],
    };
  },

  async setUp({ url }) {
    console.table("set up");
    return url ? [new TextDecoder().decode(grants.readFile("/words/a.txt"))] : [];
  },

  schedulingMetadata({ metadata = "none" }) {
    if (metadata === "fallback") {
      throw new MetadataError("unsure", "cannot tell", {
        diagnostics: ["a clue"],
        fallback: { kind: "local" },
      });
    }
    return METADATA[metadata];
  },

  async generate(row, { url = "" }, kept) {
    row.setSideColumn("number", row.number);
    switch (row.input.action) {
      case "random":
        return Math.random();
      case "json": {
        const schema = { type: "object", properties: { n: { const: 7 } }, required: ["n"] };
        return (await row.chat("writer", "Count.", { schema, temperature: 1, topP: 1 })).json();
      }
      case "many": {
        // More calls, over a batch, than an instance may hold handles for.
        const calls = Array.from({ length: 20 }, (_, n) => row.chat("writer", `${n}`));
        return (await Promise.all(calls)).length;
      }
      case "embed":
        return (await row.embed("vectors", ["a", "b"])).length;
      case "http": {
        const response = await row.http("POST", url, { headers: { accept: "*/*" }, body: '"é"' });
        return [response.status, new Map(response.headers).get("content-type"), response.json()];
      }
      case "grants":
        return [
          new TextDecoder().decode(grants.readFile("/words/a.txt")),
          grants.listFolder("/words"),
          grants.environmentVariable("PROBE_WORD"),
        ];
      case "kept":
        kept.push("from a row");
        return kept;
      case "converse": {
        const reply = await row.converse("writer", "Go.", {
          answer: (call) => 2 * Number(call.arguments.n),
          maxToolTurns: 3,
        });
        row.setSideColumn("trace", reply.trace());
        return reply.text;
      }
      case "media": {
        const history = [
          { role: "user", content: "Hi" },
          { role: "assistant", content: "Yes" },
        ];
        const audio = [new TextEncoder().encode("ID3 sound")];
        const reply = await row.chat("writer", "What?", { history, images: "/words/a.gif", audio });
        row.setSideColumn("trace", reply.trace());
        break;
      }
      case "undeclared":
        return row.chat("other", "Hello").catch((failure) => failure.code);
      case "log":
        console.warn("noted", row.number);
        console.log("printed", row.number);
        break;
      case "fail":
        throw new Failure("not this row");
      case "retry":
        throw new Failure("not this time", { retryable: true });
      case "throw":
        explode(row.number);
        break;
      case "misuse":
        await row.chat("writer", row.input.absent);
    }
    return null;
  },
};
