// Times the viewer in Chromium. Arguments: its address, and the id of a task that changed 5,000 lines of one file.
const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

/** Milliseconds from a fresh tab until `work` is done and painted. */
async function time(browser, work) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.goto("about:blank");
  const started = performance.now();
  await work(page);
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  const elapsed = performance.now() - started;
  await page.close();
  return elapsed;
}

async function median(browser, work) {
  const times = [];
  for (let run = 0; run < 7; run++) times.push(await time(browser, work));
  return times.sort((a, b) => a - b)[3];
}

async function main(url, id) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  const list = await median(browser, async (page) => {
    await page.goto(url);
    await page.waitForFunction(
      () => document.querySelector(".row") && /10,0/.test(document.querySelector(".chips").textContent),
    );
  });
  const diff = await median(browser, async (page) => {
    await page.goto(`${url}#${id}`);
    await page.waitForFunction(
      () => document.querySelector(".file .empty button")?.click() ?? document.querySelector(".lines"),
    );
    await page.waitForFunction(
      () => document.querySelectorAll(".added, .removed").length === 5000 && document.querySelector(".word"),
    );
  });
  await browser.close();
  console.log(JSON.stringify({ list, diff }));
}

main(...process.argv.slice(2));
