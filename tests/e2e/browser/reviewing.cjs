const { assert, bid, play, sh } = require("./harness.cjs");

const PAGING = `"""Paging for lists."""


def page(items, number, size=20):
    """Returns one page, counted from 1."""
    start = number * size
    return items[start : start + size]


def pages(items, size=20):
    return len(items) // size
`;

play(async (page) => {
  sh(
    "mkdir src; seq 3000 >big.txt; echo x >gone; echo y >emptied; echo z >tool; seq 50 99 >old-name; printf 'a\\0' >picture",
  );
  require("node:fs").writeFileSync("src/paging.py", PAGING);
  const mend =
    "sed -i 's/number \\* size/(number - 1) * size/; s|len(items) // size|-(-len(items) // size)|' src/paging.py";
  const edits =
    "sed -i s/$/x/ big.txt; rm gone; : >emptied; chmod +x tool; mv old-name new-name; echo 100 >>new-name; echo b >>picture";
  const { id } = bid("run", `Change much\n$ ${mend}; ${edits}`, "--isolate");
  await page.open(id);
  await page.press("Changes 7");
  const card = (name) => page.locator(".file", { has: page.locator(".heading", { hasText: name }) });
  await card("gone").locator(".badge.deleted").waitFor();
  assert.equal(await card("emptied").locator(".badge").count(), 0);
  await card("tool")
    .getByText(/mode 6\d\d → 7\d\d/)
    .waitFor();
  await card("old-name → new-name").getByText("+1").waitFor();
  await card("picture").getByText("binary").waitFor();
  await page.sees(".verdict", "Not confirmed: nothing tested the work");

  await page.locator(".tree").getByRole("button", { name: "paging.py" }).click();
  await page.sees(".added .word", "1");
  await page.sees(".code .hljs-keyword", "return");
  await page.inspect("review");
  await page.keyboard.press("Tab");
  for (let line = 0; line < 4; line++) await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.sees(".comment textarea:focus");
  await page.keyboard.type("Refuse page 0");
  await card("gone").getByLabel("Comment on removed line 1").click();
  await page.getByLabel("Your comment on removed line 1").fill("Keep this");
  await page.reload();

  await page.press("Show 6,000 changed lines");
  await card("big.txt").locator(".added").nth(2999).scrollIntoViewIfNeeded();
  await page.sees('.added:has([data-number="3000"])', "3000x");
  await page.press("Send 2 comments");
  await page.sees("main > header", `after ${id}`);
  bid("task", "wait", id.slice(0, 4));
  const brief = sh("cat ../mine.2.input");
  assert.match(brief, /src\/paging.py, line 6:\n> +start = \(number - 1\) \* size\nRefuse page 0/);
  assert.match(brief, /gone, removed line 1:\n> x\nKeep this/);

  await page.open(
    bid("run", "Answer\n$ echo mine >answer.txt", "--best-of", "mine,other", "--reviewer", "other").parent,
  );
  for (const name of ["mine", "other"]) await page.sees(".try .added", name);
  await page.sees(".try:first-child .badge", "best");
  const [left, right] = await page
    .locator(".try")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  assert(left.top === right.top && left.right <= right.left);
  await page.inspect("best-of");
  await page.press("Apply…", ".try:last-child");
  await page.press("Apply", "dialog");
  await page.locator("dialog").waitFor({ state: "detached" });
  assert.equal(sh("cat answer.txt"), "other\n");
});
