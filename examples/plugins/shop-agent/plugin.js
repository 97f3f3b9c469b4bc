import { TRACE, grants } from "#warpline";

/** @typedef {{ source: string, model_alias: string, tool_alias?: string }} Config */
/** @typedef {{ name: string, price: number, in_stock: number }} Part */

const SEARCH = {
  name: "search_stock",
  description: "Lists the parts whose names have all these words, with their prices and stock.",
  parameters: {
    type: "object",
    properties: { words: { type: "string" } },
    required: ["words"],
    additionalProperties: false,
  },
};

/** @type {import("#warpline").Plugin<Config, { question: string }, Part[]>} */
export default {
  columnType: "shop-agent",
  version: "0.1.0",
  summary: "Answers a customer by looking parts up in the shop's stock.",
  grants: { folders: ["shop"] },
  configSchema: {
    type: "object",
    properties: {
      source: { type: "string", description: "The column that holds the question." },
      model_alias: { type: "string" },
      tool_alias: { type: "string", description: "More tools, from the job's `tool_configs`." },
    },
    required: ["source", "model_alias"],
    additionalProperties: false,
  },

  describe: (config) => ({
    output: { type: "string" },
    inputs: { question: config.source },
    sideColumns: { trace: TRACE, searches: { type: "integer" } },
    modelAliases: [config.model_alias],
    toolAlias: config.tool_alias,
    tools: [SEARCH],
  }),

  // The stock is read once for the column, and every row gets a copy of it.
  setUp: () => JSON.parse(new TextDecoder().decode(grants.readFile("/shop/stock.json"))),

  async generate(row, config, stock) {
    let searches = 0;
    const reply = await row.converse(config.model_alias, row.input.question, {
      system: "You work in a bicycle shop. Look up every price, and never guess one.",
      answer(call) {
        searches += 1;
        const words = String(call.arguments.words).toLowerCase().split(/\s+/);
        return stock.filter((part) => words.every((word) => part.name.includes(word)));
      },
    });
    row.setSideColumn("trace", reply.trace());
    row.setSideColumn("searches", searches);
    return reply.text;
  },
};
