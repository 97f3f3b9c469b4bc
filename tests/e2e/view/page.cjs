// Uses the page in Chromium as a person would. `browser.rs` names the scenario, and gives the address.

const assert = require("node:assert/strict");
const { once } = require("node:events");

const [playwright, chromium, scenario, address] = process.argv.slice(2);

async function says(locator, words) {
  await locator.filter({ hasText: words }).first().waitFor();
}

const tab = (page, name) => page.getByRole("navigation").getByRole("link", { name });
const bar = (page, chart, name) => page.getByRole("region", { name: chart, exact: true }).getByRole("button", { name });
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.id);

async function formsOfValues(page) {
  await says(page.locator("#heading"), "107 rows from 120 roots");
  await page.getByRole("button", { name: "Open row 1", exact: true }).click();
  const row = page.getByRole("dialog");
  await says(row.locator(".message.asking"), "Question 0 on tides");
  assert.deepEqual(await row.locator(".message > .label").allTextContents(), ["system", "user", "assistant"]);
  await says(row.locator("dd:has(> div > pre) .label"), "python");
  await says(row.locator(".scores"), /Clarity [123].+/);
  await says(row.locator(".badge"), "invalid");
  await says(row.locator("dd dl"), "9007199254740993");
  await says(row.locator(".text pre"), "```js");
  await row.locator("img").scrollIntoViewIfNeeded();
  await page.waitForFunction(() => document.querySelector("dialog img").naturalWidth === 1);

  await says(row.locator(".text"), '<img src=x onerror="window.ran=1"><script>window.ran=1</script>');
  assert.equal(await page.locator("main script, dialog script, img[src=x], dialog a").count(), 0);
  await row.getByRole("button", { name: "JSON" }).click();
  await says(row.locator("pre"), '"big": 9007199254740993');
  await row.getByRole("button", { name: "Close" }).click();
}

async function searchAndFilters(page) {
  const matches = page.locator("#matches");
  await page.getByRole("searchbox").fill("QUESTION 117 on");
  await says(matches, /^1 of 107 rows$/);
  await page.getByRole("searchbox").fill("");
  await tab(page, "Columns").click();
  await bar(page, "check.is_valid", /^false/).click();
  await says(matches, /^36 of 107 rows/);
  await bar(page, "topic", /^tides/).click();
  await says(matches, /^20 of 107 rows/);
  await bar(page, "topic", /^<b>moon/).click();
  await says(matches, /^36 of 107 rows/);
  await page.goBack();
  await page.reload();
  await page.getByRole("link", { name: "Show them" }).click();
  await says(matches, /^20 of 107 rows$/);
  assert.equal(await page.locator("#rows tbody tr").count(), 20);
  await page.getByRole("button", { name: "Remove all" }).click();
  await says(matches, /^107 rows$/);
}

async function keyboardAlone(page) {
  await page.keyboard.press("/");
  assert.equal(await focused(page), "Search");
  await page.locator("#rows tbody tr").nth(49).waitFor();
  for (const key of ["Tab", "Tab", "End", "Enter"]) await page.keyboard.press(key);
  await says(page.locator("#row-title"), "Row 50");
  await page.keyboard.press("ArrowRight");
  await says(page.locator("#row-title"), "Row 51");
  await page.keyboard.press("Escape");
  await page.waitForFunction(() => document.activeElement.ariaLabel === "Open row 51");
  await page.keyboard.press("ArrowDown");
  assert.equal(await focused(page), "Open row 52");
  await page.keyboard.press("Tab");
  assert.equal(await focused(page), "previous-page");
}

async function funnelAndReasons(page) {
  await tab(page, "Steps").click();
  const keep = page.getByRole("row", { name: /1 keep.*topic != 'spam'/ });
  await keep.getByRole("link", { name: "10" }).click();
  await says(page.locator("#matches"), /^10 of 12 rows$/);
  await says(page.locator("#rows"), "condition not met");
  await says(bar(page, "reason", /^duplicate/), "2");
  await tab(page, "Dropped 1").click();
  await says(page.locator("#rows"), /rejected.*answer.*not allowed here/);
  await tab(page, "Run").click();
  await says(page.frameLocator("#run").locator("#verdict"), "Limited by");
}

async function lightDarkAndNarrow(page) {
  const lightness = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
  assert(await lightness() > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  assert(await lightness() < 50);
  await page.setViewportSize({ width: 360, height: 700 });
  for (const [name, content] of [["Rows", "#rows td"], ["Columns", ".chart"], ["Steps", "#steps td"], ["Filtered", ".chart"]]) {
    await tab(page, name).click();
    await page.locator(content).first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, name);
  }
}

const scenarios = {
  async finished(page) {
    for (const part of [formsOfValues, searchAndFilters, keyboardAlone, funnelAndReasons, lightDarkAndNarrow]) {
      await part(page);
    }
  },

  async running(page) {
    await says(page.locator("#heading"), /10 of 20 rows.*running/);
    await page.getByRole("button", { name: "Filters" }).click();
    await bar(page, "kind", /^only: 10/).focus();
    console.log("seen");
    await once(process.stdin.resume(), "end");
    await says(page.locator("#heading"), /20 of 20 rows.*complete/);
    await page.getByRole("button", { name: "Open row 20" }).waitFor();
    await page.waitForFunction(() => document.activeElement.ariaLabel?.startsWith("only: 20"));
  },
};

async function main() {
  const browser = await require(playwright).chromium.launch({ executablePath: chromium });
  try {
    const page = await browser.newPage({ colorScheme: "light" });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
    page.setDefaultTimeout(60_000);
    await page.goto(address);
    await scenarios[scenario](page);
    assert.deepEqual(faults, []);
    assert.equal(await page.evaluate(() => window.ran), undefined);
  } finally {
    await browser.close();
  }
}

main();
