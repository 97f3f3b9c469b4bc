import assert from "node:assert/strict";
import { test } from "node:test";
import { Failure, grants } from "./index.js";
import { generateJson } from "./runtime.js";
import { ToolCall, run } from "./testing.js";

/** @import { Plugin, Row } from "./index.js" */

/**
 * @param {(row: Row) => unknown} generate
 * @returns {Plugin}
 */
const plugin = (generate) => ({
  columnType: "test",
  describe: () => ({ output: {}, sideColumns: { note: {} }, modelAliases: ["writer"] }),
  generate,
});

test("calls take the script in order", async () => {
  const ask = plugin(async (row) => {
    const first = await row.chat("writer", "Why?", { system: "Be brief." });
    row.setSideColumn("note", first.text);
    return (await row.chat("writer", "How?", { schema: { type: "array" } })).json();
  });
  const outcome = await run(ask, {}, {}, { chat: [" Because. ", [1, 2]] });
  assert.deepEqual(outcome.value, [1, 2]);
  assert.deepEqual(outcome.sideColumns, { note: "Because." });
  assert.deepEqual(outcome.chats[0].messages, [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Why?" },
  ]);
});

test("Promise.all sends every call before it waits for one", async () => {
  /** @type {string[]} */
  const steps = [];
  const both = plugin((row) => Promise.all([row.chat("a", ""), row.chat("b", "")]));
  await generateJson(both, {}, undefined, {
    input: {},
    number: 0,
    seed: 0n,
    date: "",
    chat({ alias }) {
      steps.push(`send ${alias}`);
      return () => ({ text: String(steps.push(`wait ${alias}`)), trace: () => [] });
    },
    converse: () => assert.fail(),
    embed: () => assert.fail(),
    http: () => assert.fail(),
    setSideColumn: () => assert.fail(),
  });
  assert.deepEqual(steps, ["send a", "send b", "wait a", "wait b"]);
});

test("Math.random follows the row's seed", async () => {
  const draw = async (/** @type {bigint} */ seed) =>
    (await run(plugin(() => Math.random()), {}, {}, { seed })).value;
  // SplitMix64's first output from the state 0 is 0xe220a8397b1dcdaf.
  assert.equal(await draw(0n), Number(0xe220a8397b1dcdafn >> 11n) / 2 ** 53);
  assert.notEqual(await draw(1n), await draw(2n));
});

test("HTTP, embeddings and grants are scripted", async () => {
  const fetches = plugin(async (row) => {
    const body = grants.readFile(`/words/${grants.listFolder("/words")[0]}`);
    const response = await row.http("POST", `${grants.environmentVariable("URL")}`, { body });
    return row.embed("writer", [response.json()]);
  });
  const outcome = await run(fetches, {}, {}, {
    files: { "/words/b.txt": "no", "/words/a.txt": "é" },
    environment: { URL: "https://example.com" },
    http: [{ body: '"word"' }],
    embed: [[[0.5]]],
  });
  assert.deepEqual(outcome.value, [[0.5]]);
  assert.deepEqual(outcome.embedded, [["word"]]);
  assert.equal(outcome.requests[0].url, "https://example.com");
  assert.equal(new TextDecoder().decode(outcome.requests[0].body), "é");
});

test("a failed call fails the row", async () => {
  const cutOff = new Failure("cut off", { code: "truncated", retryable: true });
  const asks = plugin((row) => row.chat("writer", ""));
  await assert.rejects(run(asks, {}, {}, { chat: [cutOff] }), cutOff);
});

test("mistakes are named", async () => {
  /** @type {[(row: Row) => unknown, RegExp][]} */
  const mistakes = [
    [(row) => row.chat("other", ""), /does not declare the model alias `other`/],
    [(row) => row.setSideColumn("other", 1), /does not declare the side column `other`/],
    [(row) => row.chat("writer", ""), /no `chat` answer left/],
    [() => [NaN], /NaN is not a JSON value/],
    [() => undefined, /expected a JSON value, found undefined/],
  ];
  for (const [generate, complaint] of mistakes) {
    await assert.rejects(run(plugin(generate), {}, {}), complaint);
  }
  const reads = { ...plugin(() => 1), describe: () => ({ output: {}, inputs: { text: "note" } }) };
  await assert.rejects(run(reads, {}, { text: "" }), /no column `note`/);
});

test("a conversation takes the plugin's results and the script's, and ends in a trace", async () => {
  /** @type {Plugin} */
  const agent = {
    columnType: "test",
    describe: () => ({ output: {}, modelAliases: ["a"], toolAlias: "web" }),
    setUp: () => 2,
    async generate(row, _, factor) {
      const reply = await row.converse("a", "Go.", {
        tools: [{ name: "scale", description: "", parameters: { type: "object" } }],
        answer: (call) => Number(factor) * Number(call.arguments.n),
        history: [{ role: "user", content: "Hi" }],
        images: "photos/a.png",
      });
      return reply.trace();
    },
  };
  const chat = [new ToolCall("scale", { n: 21 }), new ToolCall("search"), "Done."];
  const outcome = await run(agent, {}, {}, { chat, toolResults: ["found"] });
  assert.deepEqual(outcome.toolResults, ["42", "found"]);
  const trace = /** @type {{ role: string, content: unknown[] }[]} */ (outcome.value);
  assert.equal(trace.map(({ role }) => role).join(), "user,user,assistant,tool,assistant,tool,assistant");
  assert.deepEqual(trace[1].content[0], { type: "image_url", image_url: { url: "photos/a.png" } });
});

test("what JSON would lose, and a misspelt option, are refused", async () => {
  for (const value of [new Map(), [new Set()], { late: Promise.resolve(1) }]) {
    await assert.rejects(run(plugin(() => value), {}, {}), /is not a JSON value/);
  }
  const misspelt = plugin((row) => row.chat("writer", "Why?", Object({ max_tokens: 5 })));
  await assert.rejects(run(misspelt, {}, {}), /`max_tokens` is no option/);
});

test("a history may be JSON text", async () => {
  const history = [{ role: "user", content: "Hello." }];
  const ask = plugin(async (row) => (await row.chat("writer", "Why?", { history: JSON.stringify(history) })).text);
  assert.deepEqual((await run(ask, {}, {}, { chat: ["So."] })).chats[0].history, history);
});
