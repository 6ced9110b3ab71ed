// Looks at the viewer in Chromium. Arguments: its address, and the markup that the tasks' text holds.
const assert = require("node:assert");
const { execSync } = require("node:child_process");
const { writeFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

async function look(page, url, hostile) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "attached" });
  await page.goto(url);
  await sees(".callout", "Postgres: large");
  assert.equal(await page.title(), "(2) BID");

  await page.click("text=Payout");
  await sees(".effects .badge", "○ lead");
  await sees(".effects .badge", "unknown");
  await sees(".callout", "Its evidence verifies");

  await page.click("text=Take a while");
  await sees(".timeline pre", "early words");
  writeFileSync("../go", "");
  await sees("main .badge", "not confirmed");
  await page.click("#groups >> text=Completed 2");

  await page.fill("#filter", "CHANGE local");
  assert.equal(await page.locator(".row").count(), 1);
  await page.click(".row");
  for (const selector of ["h2", ".plan", ".added", ".timeline .failed pre"]) await sees(selector, hostile);
  await sees(".removed", "-old");
  await sees(".attempt", "T1 · attempt 2");
  await sees(".timeline .failed", "exit 1");
  await sees("table", "reviewer");
  assert.equal(await page.locator("img").count(), 0);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.click("#theme");
  assert.equal(await background(), light);
  assert.deepEqual(faults, []);
  console.log("all seen");
}

chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() }).then(async (browser) => {
  await look(await browser.newPage(), ...process.argv.slice(1)).finally(() => browser.close());
});
