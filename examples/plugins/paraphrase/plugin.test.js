import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "#warpline/testing";
import plugin from "./plugin.js";

const config = { source: "ask", model_alias: "writer", embedding_alias: "vectors", candidates: 3 };
const row = { ask: "Where is my parcel?" };
const chat = ["Where is my package?", "Has the delivery gone missing?", "I like trains."];

test("the most reworded draft that keeps the meaning wins", async () => {
  const vectors = [[1, 0], [1, 0], [4, 3], [0, 1]];
  const outcome = await run(plugin, config, row, { chat, embed: [vectors] });
  assert.equal(outcome.value, "Has the delivery gone missing?");
  assert.deepEqual(outcome.sideColumns, { similarity: 0.8 });
});

test("a row whose drafts all drift may be tried again", async () => {
  const vectors = [[1, 0], [0, 1], [0, 1], [0, 1]];
  await assert.rejects(run(plugin, config, row, { chat, embed: [vectors] }), { retryable: true });
});
