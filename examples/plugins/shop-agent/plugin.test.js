import assert from "node:assert/strict";
import { test } from "node:test";
import { ToolCall, run } from "#warpline/testing";
import plugin from "./plugin.js";

const config = { source: "ask", model_alias: "clerk" };
const files = { "/shop/stock.json": '[{"name": "brake pads", "price": 18}, {"name": "chain"}]' };

test("the model is told the parts that match its words", async () => {
  const chat = [new ToolCall("search_stock", { words: "Pads" }), "They cost 18."];
  const outcome = await run(plugin, config, { ask: "How much are pads?" }, { chat, files });
  assert.deepEqual(outcome.toolResults, ['[{"name":"brake pads","price":18}]']);
  assert.equal(outcome.value, "They cost 18.");
  assert.equal(outcome.sideColumns.searches, 1);
});
