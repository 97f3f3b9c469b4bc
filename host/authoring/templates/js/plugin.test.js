import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "#warpline/testing";
import plugin from "./plugin.js";

test("the model gets the tone and the text", async () => {
  const config = { source: "note", model_alias: "writer", tone: "kind" };
  const outcome = await run(plugin, config, { note: "No." }, { chat: ["Sorry, no."] });
  assert.equal(outcome.value, "Sorry, no.");
  const sent = outcome.chats[0].messages.map((message) => message.content);
  assert.deepEqual(sent, ["Rewrite the text in a kind tone.", "No."]);
});
