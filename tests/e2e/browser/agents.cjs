const { assert, bid, play } = require("./harness.cjs");

play(async (page) => {
  const tasks = bid("list");
  assert.equal(tasks.length, 3);
  for (const { id, executor } of tasks) {
    await page.open(id);
    await page.sees(".added", `from ${executor}`);
    await page.press("Activity");
    for (const words of [`tee ${executor}.txt`, "The shed is painted."]) await page.sees(".timeline .output", words);
    assert.doesNotMatch(await page.locator(".timeline").textContent(), /"type"|BID_FINAL/);
  }
  await page.inspect("agent");
});
