const { assert, bid, PHONE, play } = require("./harness.cjs");

const { HOSTILE } = process.env;

play(async (page) => {
  for (const selector of ["main h2", ".added", ".row"]) await page.sees(selector, HOSTILE);
  assert.equal(await page.locator("main .plan").count(), 0, "a plan of one item repeats the request");
  await page.press("Activity");
  await page.sees(".timeline .failed .output", HOSTILE);
  await page.inspect("loop");
  await page.press("Details");
  await page.sees(".callout", "Its evidence verifies");
  await page.inspect("details");
  assert.equal(await page.locator("img").count(), 0);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.press("Switch between light and dark");
  assert.notEqual(await background(), light);

  await page.setViewportSize(PHONE);
  const cost = page.locator("td").last();
  await cost.scrollIntoViewIfNeeded();
  const { x, width } = await cost.boundingBox();
  assert(x + width <= PHONE.width);
  await page.open(bid("task", "submit", "Change a.txt again").id);
  await page.sees(".timeline .output", "WRITE half");
});
