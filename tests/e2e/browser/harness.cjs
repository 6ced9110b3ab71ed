// What the scripts share: bidctl, a browser, and the assertions that hold on every page.
const assert = require("node:assert");
const { execFileSync, execSync, spawnSync } = require("node:child_process");
const { source: axe } = require("axe-core");
const { chromium } = require("playwright-core");

const [DESKTOP, PHONE] = [
  { width: 1280, height: 800 },
  { width: 390, height: 720 },
];

const bid = (...words) => JSON.parse(spawnSync("bidctl", ["--json", ...words], { maxBuffer: 1 << 28 }).stdout);
const sh = (script) => execFileSync("sh", ["-ec", script]).toString();
const flow = (source) => {
  require("node:fs").writeFileSync("../flow.toml", source);
  return bid("flow", "submit", "../flow.toml").id;
};

/** Adds this project's verbs to a page. Whatever it logs as an error, or loads from elsewhere, is a fault. */
function equip(page, faults) {
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    if (message.type() === "error" && !/Failed to load resource|WebSocket connection/.test(message.text()))
      faults.push(message.text());
  });
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(request.url()));
  return Object.assign(page, {
    sees: (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor(),
    press: (name, within = "body") => page.locator(within).getByRole("button", { name, exact: true }).first().click(),
    async open(id) {
      await page.evaluate((id) => location.assign(`#${id}`), id);
      await page.sees("main > header", id);
    },
    /** Presses a button that must ask first, with these words. */
    async confirm(label, ...warnings) {
      await page.press(`${label}…`);
      for (const warning of warnings) await page.sees("dialog", warning);
      await page.press(label, "dialog");
      await page.locator("dialog").waitFor({ state: "detached" });
    },
    /** In both themes and widths, nothing is out of reach and axe finds nothing serious. */
    async inspect(name) {
      await page.evaluate(axe);
      for (const viewport of [PHONE, DESKTOP]) {
        await page.setViewportSize(viewport);
        for (const colorScheme of ["dark", "light"]) {
          await page.emulateMedia({ colorScheme });
          const folder = process.env.SCREENSHOTS;
          if (folder) await page.screenshot({ path: `${folder}/${name}-${viewport.width}-${colorScheme}.png` });
          const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
          const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
          assert.deepEqual(
            serious.map(({ id, nodes }) => `${name} ${colorScheme} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
            [],
          );
        }
        const overflow = await page.evaluate(() =>
          [document.documentElement, document.querySelector("main")].map((it) => it.scrollWidth - it.clientWidth),
        );
        assert.deepEqual(overflow, [0, 0], `${name} is too wide for ${viewport.width}`);
      }
    },
  });
}

/** Runs `script` with a page that may act. */
async function play(script) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  const [context, faults] = [await browser.newContext({ viewport: DESKTOP }), []];
  const tab = async (url) => {
    const page = equip(await context.newPage(), faults);
    await page.goto(url);
    await page.sees(".connection", "live");
    return page;
  };
  const { url, link } = bid("view");
  try {
    await script(await tab(link), { url, link, tab });
    assert.deepEqual(faults, []);
    console.log("all seen");
  } catch (error) {
    console.log(error, faults, await context.pages()[0]?.locator("body").textContent());
  }
  await browser.close();
}

module.exports = { assert, bid, flow, PHONE, play, sh };
