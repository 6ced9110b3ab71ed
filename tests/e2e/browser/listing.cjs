const net = require("node:net");
const { assert, bid, PHONE, play, sh } = require("./harness.cjs");

/** Forwards another port to the viewer's, as `ssh -L` does. */
async function forward(link) {
  const address = new URL(link);
  const port = Number(address.port);
  const server = net.createServer((near) => {
    const far = net.connect(port, "127.0.0.1");
    for (const end of [near, far]) end.on("error", () => {});
    near.pipe(far).pipe(near);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve).unref());
  address.port = server.address().port;
  return address.href;
}

play(async (page, { tab }) => {
  sh(await page.locator("nav .empty code").textContent());
  await page.sees(".row", "just now");
  const oldest = bid("run", `${"Many words come first. ".repeat(10)} zebra`, "--check", "false").id;
  sh('mkdir ../elsewhere; for n in $(seq 220); do bidctl task create "Later $n" --dir ../elsewhere; done');
  for (const chip of ["All 222", "Active 220", "Failed 1"]) await page.sees(".chips button", chip);
  await page.sees("nav h2", /elsewhere\s*220/);
  await page.press("Show older tasks");
  await page.locator(".row").nth(99).waitFor();

  await page.reload();
  await page.sees(".row");
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await page.sees("main:focus");
  await page.locator(".chips button").last().focus();
  for (const key of ["Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await page.sees("main h2", "Later 219");
  for (const key of ["Tab", "Tab"]) await page.keyboard.press(key);
  assert(await page.evaluate(() => document.activeElement.closest("main") !== null));

  await page.getByLabel("Search").fill("ZEBRA");
  await page.sees(".chips button", "All 1");
  await page.reload();
  await page.sees(".row", oldest);
  assert.equal(await page.locator(".row").count(), 1);
  await page.getByLabel("Search").fill("");
  await page.getByLabel("Project").selectOption(process.cwd());
  await page.sees(".chips button", "All 2");
  await page.press("Failed 1");
  await page.locator(".row").nth(1).waitFor({ state: "detached" });
  await page.inspect("list");

  const remote = await tab(await forward(bid("view").link));
  await remote.setViewportSize(PHONE);
  await remote.open(bid("list")[0].id);
  await remote.getByRole("link", { name: "All tasks" }).click();
  assert((await remote.locator(".chips button").first().boundingBox()).height >= 40);
  await remote.getByLabel("Search").fill(oldest.toLowerCase());
  await remote.locator(".row", { hasText: oldest }).click();
  await remote.press("Retry");
  await remote.sees(".timeline", "retried");
});
