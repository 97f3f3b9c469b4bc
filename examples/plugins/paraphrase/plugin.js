import { Failure } from "#warpline";

/**
 * @typedef {object} Config
 * @property {string} source
 * @property {string} model_alias
 * @property {string} embedding_alias
 * @property {number} [candidates]
 * @property {number} [least_similarity]
 */

/** @type {import("#warpline").Plugin<Config, { text: string }>} */
export default {
  columnType: "paraphrase",
  summary: "Writes several paraphrases, and keeps the most reworded one that means the same.",
  configSchema: {
    type: "object",
    properties: {
      source: { type: "string" },
      model_alias: { type: "string" },
      embedding_alias: { type: "string" },
      candidates: { type: "integer", minimum: 1, maximum: 25, default: 4 },
      least_similarity: { type: "number", minimum: -1, maximum: 1, default: 0.8 },
    },
    required: ["source", "model_alias", "embedding_alias"],
    additionalProperties: false,
  },

  describe: (config) => ({
    output: { type: "string" },
    inputs: { text: config.source },
    sideColumns: { similarity: { type: "number" } },
    modelAliases: [config.model_alias, config.embedding_alias],
  }),

  async generate(row, { model_alias, embedding_alias, candidates = 4, least_similarity = 0.8 }) {
    const { text } = row.input;
    const system = "Say the same in other words. Send nothing else.";
    const ask = () => row.chat(model_alias, text, { system, temperature: 1 });
    const replies = await Promise.all(Array.from({ length: candidates }, ask));
    const drafts = replies.map((reply) => reply.text);

    const [original, ...vectors] = await row.embed(embedding_alias, [text, ...drafts]);
    const [best] = drafts
      .map((draft, index) => ({ draft, similarity: cosine(original, vectors[index]) }))
      .filter(({ draft, similarity }) => similarity >= least_similarity && draft !== text)
      .sort((a, b) => sharedWords(text, a.draft) - sharedWords(text, b.draft));
    if (!best) {
      throw new Failure("no paraphrase kept the meaning", { retryable: true });
    }
    row.setSideColumn("similarity", best.similarity);
    return best.draft;
  },
};

/** @type {(a: number[], b: number[]) => number} */
const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);

/** @type {(a: number[], b: number[]) => number} */
const cosine = (a, b) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));

/** @type {(text: string) => string[]} */
const words = (text) => text.toLowerCase().split(/[\s.,;:!?]+/).filter(Boolean);

/** @type {(text: string, draft: string) => number} */
const sharedWords = (text, draft) => {
  const known = new Set(words(text));
  return words(draft).filter((word) => known.has(word)).length;
};
