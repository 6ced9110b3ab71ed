const { assert, bid, flow, play, sh } = require("./harness.cjs");

const submit = (...words) => bid("task", "submit", ...words).id;
const distanceFromEnd = (output) => output.evaluate((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight);

async function busyTask(page, { url, tab }) {
  const lines = "n=0; until [ -e $NOTES/stop ]; do n=$((n + 1)); echo line $n; echo $n >>log; sleep 0.05; done";
  const id = submit(`Busy\n$ echo x >fixed; ${lines}`);
  const queued = [submit("Second\n$ await second"), submit("Third")];
  await page.open(id);
  const output = page.locator(".timeline .output");
  const grows = async () => {
    const last = Number((await output.textContent()).match(/(\d+)\n$/)[1]);
    await page.sees(".timeline .output", `line ${last + 10}\n`);
  };
  await page.sees(".timeline .output", "line 40\n");
  assert((await distanceFromEnd(output)) < 20);
  await page.sees("dl", /Time[2-9]\.\d s.*Files2/);
  await output.evaluate((pre) => getSelection().selectAllChildren(pre.firstElementChild));
  const selected = await page.evaluate(() => String(getSelection()));
  await grows();
  assert.equal(await page.evaluate(() => String(getSelection())), selected);
  await output.evaluate((pre) => [getSelection().empty(), pre.scrollTo(0, 0)]);
  await page.waitForTimeout(100);
  await grows();
  assert.equal(await output.evaluate((pre) => pre.scrollTop), 0);

  await page.getByLabel("Correct it").fill("half a thought");
  await grows();
  assert.equal(await page.evaluate(() => document.activeElement.value), "half a thought");
  for (let click = 0; click < 20; click++) {
    const name = click % 2 ? "Activity" : "Details";
    await page.locator(".tabs button", { hasText: name }).click({ delay: 80 });
    await page.sees(".tabs [aria-pressed=true]", name);
  }
  await page.press("Changes 2");
  await page.locator(".file .heading", { hasText: "fixed" }).click();
  const count = await page.locator(".file .plus").last().textContent();
  await page.waitForFunction(
    (count) => [...document.querySelectorAll(".file .plus")].at(-1).textContent !== count,
    count,
  );
  assert.equal(await page.locator(".file .heading").first().getAttribute("aria-expanded"), "false");

  const tabs = [];
  for (let number = 0; number < 10; number++) tabs.push(await tab(`${url}#${id}`));
  for (const other of tabs) await other.sees(".timeline .output", "line 40\n");
  await Promise.all(tabs.map((other) => other.close()));

  const churn = setInterval(() => bid("task", "create", "Noise", "--dir", "../home"), 300);
  for (let click = 0; click < 20; click++) {
    const row = page.locator(`.row[href="#${queued[click % 2]}"]`);
    await row.focus();
    await page.waitForTimeout(50);
    await page.keyboard.press("Enter", { delay: 50 });
    await page.sees("main > header code", queued[click % 2]);
    await page.sees(".row:focus", queued[click % 2]);
  }
  clearInterval(churn);
  await page.sees(".now", "queued behind");
  await page.open(id);
  await page.sees(".timeline .output", "line 40\n");
  sh("touch ../stop");
  await page.sees("main > header .badge", "completed");
  await page.sees(".timeline .output", "line 40\n");
  await page.open(queued[1]);
  await page.sees(".now", `queued behind ${queued[0]}`);
  sh("touch ../second");
  await page.sees("main > header .badge", "completed");
  bid("task", "delete", queued[1]);
  await page.sees("main [role=alert]", queued[1]);
}

async function colouredFailure(page) {
  const check = String.raw`for n in $(seq 400); do printf '\033[32mok %s\033[0m\n' $n; done; printf '\033[31mit broke\033[0m\n'; exit 1`;
  bid("config", "set", "checks.tries", "1");
  await page.open(bid("run", "Fail", "--check", check).id);
  await page.sees(".summary .ansi-red", "it broke");
  await page.sees(".timeline .ansi-green", "ok 400");
  const summary = page.locator(".summary .output");
  assert((await distanceFromEnd(summary)) < 20 && (await summary.boundingBox()).height < 400);
  assert.doesNotMatch(await summary.textContent(), /\{1b\}|\[32mok 4/);
  await page.sees(".actions", "Retry");
  await page.inspect("failed");
}

async function flows(page) {
  const id = flow(`step = [{ name = "slow", run = ["await", "never"] },
    { name = "quick", run = ["sh", "-c", "echo went wrong; exit 1"], after = [], may_fail = true }]`);
  await page.open(id);
  await page.sees(".node.running", "slow");
  await page.sees(".timeline .failed", "quick");
  await page
    .locator(".timeline button", { hasText: /step\s*quick/ })
    .evaluate((it) => it.ariaExpanded === "true" || it.click());
  await page.sees(".timeline .output", "went wrong");
  assert.equal(bid("task", "close", id).steps[0].state, "blocked");
  await page.sees(".effects .badge", "unknown");
  await page.locator("main .running").first().waitFor({ state: "detached" });
  await page.open(flow(`step = [{ name = "wait", signal = "go" }]`));
  await page.sees(".now", "waiting for the signal go");
}

play(async (page, addresses) => {
  await busyTask(page, addresses);
  await colouredFailure(page);
  await flows(page);
  bid("runner", "stop");
  await page.sees(".connection", "waiting for the Runner");
  bid("runner", "start");
  await page.sees("aside", "This page only reads");
  bid("view", "--stop");
  await page.sees("main", "The viewer was closed");
});
