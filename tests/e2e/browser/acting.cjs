const { assert, bid, flow, play, sh } = require("./harness.cjs");

const state = (page, name) => page.sees("main > header .badge", name);
const shownId = (page) => new URL(page.url()).hash.slice(1);

async function startCorrectAndLand(page) {
  await page.press("New task");
  await page.getByLabel("What to do").fill("Change it\n$ echo new >a.txt; [ -e $NOTES/awaiting-never ] || await never");
  await page.getByLabel("Checks that must pass").fill("grep new a.txt");
  await page.press("Start");
  assert.deepEqual(bid("list"), [], "an executor with no sandbox needs a yes");
  await page.getByLabel("Permission").selectOption("full");
  await page.getByLabel("do anything that I can do").check();
  await page.inspect("start");
  await page.press("Start");
  await page.sees(".tabs", "Changes 1");
  await page.getByLabel("Correct it").fill("Finish now");
  await page.press("Interrupt and send");
  await page.sees(".verdict", "Confirmed: `grep new a.txt` failed before the work");
  await page.sees(".row .badge", "not applied");
  const first = shownId(page);
  await page.getByLabel("Go on with it").fill("More\n$ echo more >b.txt");
  await page.press("Send");
  await page.sees("main > header", `after ${first}`);
  await page.sees(".verdict", "Not confirmed");

  sh("echo mine >a.txt");
  await page.press("Apply…");
  await page.sees("dialog [role=alert]", "do not merge");
  await page.getByLabel("between conflict markers").check();
  await page.sees("dialog", "With conflict markers: a.txt");
  await page.press("Cancel");
  sh("git checkout -q a.txt");
  await page.press("Rebase");
  await page.sees("main > header", "-003");
  await page.confirm("Apply", "modified a.txt", "added b.txt");
  assert.equal(sh("cat a.txt b.txt"), "new\nmore\n");
  await page.confirm("Undo", "deleted b.txt");
  await page.sees(".row .badge", "undone");
  assert.equal(sh("git status --porcelain"), "");
  await page.confirm("Redo", "added b.txt");
  await page.open(first);
  await page.getByRole("link", { name: "continued by" }).click();
  await page.sees("main > header code", "-002");

  await page.open(bid("run", "Branch\n$ echo x >c.txt", "--isolate").id);
  await page.confirm("Commit to a branch", "added c.txt");
  assert.equal(sh(`git show bid/${shownId(page).slice(0, 4).toLowerCase()}:c.txt`), "x\n");
}

async function answer(page) {
  await page.open(bid("run", "Ask", "--executor", "codex").id);
  for (const words of ["more permission", "outside any sandbox", "it is denied"]) await page.sees(".question", words);
  await page.inspect("permission");
  await page.confirm("Approve", "full permission, outside any sandbox");
  await page.press("Postgres");
  await page.sees(".question", "What name?");
  await page.getByLabel("Your answer").fill("Shed");
  await page.press("Answer");
  await state(page, "completed");
  assert.match(sh("cat ../codex.2.arguments ../codex.3.input ../codex.4.input"), /dangerously.*Postgres.*Shed/s);
}

async function recoverRetryAndClose(page) {
  await page.open(bid("run", "Crash\n$ [ -e crashed ] || { touch crashed; kill -9 $$; }").id);
  await page.press("Recover");
  await state(page, "completed");
  await page.open(bid("run", "Fail", "--check", "test -e cured").id);
  sh("touch cured");
  await page.press("Retry");
  await state(page, "completed");
  await page.open(bid("task", "create", "Later\n$ await never").id);
  await page.press("Start");
  await state(page, "running");
  await page.confirm("Close", "ends the task");
  await state(page, "closed");
}

async function approveAndSettle(page, { url, link, tab }) {
  const [lead, other] = ["lead", "other"].map((name) => bid("approve", "keygen", name).key);
  const unknown = (name) =>
    `{ name = "${name}", run = ["sh", "-c", "act ${name}; [ -e ../known ] || exit 75"], after = ["pay"] }`;
  const id = flow(`name = "Payout"\napprovers = ["${lead}", "${other}"]
    step = [{ name = "pay", run = ["act", "pay"], approval.need = 2 }, ${unknown("mail")}, { name = "file", run = ["act", "file"] }]`);
  await page.reload();
  await page.open(id);
  await page.sees(".node.blocked", "pay");
  assert.equal(await page.locator(".graph path").count(), 2);
  await page.inspect("flow");
  await page.confirm("Approve as lead", '"pay"', "outside any sandbox");
  await page.click("text=In a terminal");
  sh((await page.locator(".commands code").first().textContent()).replace("KEY", "other"));
  await page.sees(".effects .badge", "unknown");
  await page.confirm("It did not happen", "happened twice");
  await page.locator(".timeline li", { hasText: "mail: unknown" }).nth(1).waitFor();
  await page.confirm("It happened", "never runs it");
  await page.sees(".node.done", "file");
  assert.equal(sh("cat ../acts"), "pay\nmail\nmail\nfile\n");

  await page.open(
    flow(`approvers = ["${lead}"]\nstep = [{ name = "pay", run = ["act", "again"], approval.need = 1 }]`),
  );
  await page.confirm("Deny as lead", "final");
  await state(page, "failed");

  await page.evaluate(() => localStorage.clear());
  await (await tab(link)).sees("[role=alert]", "that link has been used");
  const reader = await tab(`${url}#${bid("task", "create", "Later").id}`);
  await reader.sees("aside", "This page only reads");
  sh(await reader.locator(".commands code", { hasText: "close" }).textContent());
  await state(reader, "closed");
  assert.equal(await reader.locator("main form, main .buttons button").count(), 0);
}

play(async (page, addresses) => {
  await startCorrectAndLand(page);
  await answer(page);
  await recoverRetryAndClose(page);
  await approveAndSettle(page, addresses);
});
