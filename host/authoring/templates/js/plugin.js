import { Failure } from "#warpline";

/** @typedef {{ source: string, model_alias: string, tone: string }} Config */

/** @type {import("#warpline").Plugin<Config, { text: string }>} */
export default {
  columnType: "my-plugin",
  version: "0.1.0",
  summary: "Rewrites a text in another tone.",
  configSchema: {
    type: "object",
    properties: {
      source: { type: "string", description: "The column to rewrite." },
      model_alias: { type: "string" },
      tone: { type: "string" },
    },
    required: ["source", "model_alias", "tone"],
    additionalProperties: false,
  },

  describe: (config) => ({
    output: { type: "string" },
    inputs: { text: config.source },
    modelAliases: [config.model_alias],
  }),

  async generate(row, config) {
    if (!row.input.text.trim()) {
      throw new Failure("there is no text to rewrite");
    }
    const system = `Rewrite the text in a ${config.tone} tone.`;
    const reply = await row.chat(config.model_alias, row.input.text, { system });
    return reply.text;
  },
};
