// Visits every page, while one job runs and waits and another has failed. See cases/Pages.java.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { browse, follow, given, screenshot, see, texts, until } from "./browser.mjs";

const { home, running, failed, gate } = given;
const open = (page, path, user = "alice") =>
  page.goto(`${home}${path}${path.includes("?") ? "&" : "?"}user.name=${user}`);
const appears = (page, selector) => page.locator(selector).first().waitFor();
const count = (page, selector) => page.locator(selector).count();

async function overview(page) {
  const reply = await open(page, "/");
  see("home", new URL(page.url()).pathname);
  see("policy", reply.headers()["content-security-policy"].replace(/nonce-\w+/g, "nonce"));
  see("tiles", await texts(page, ".tile .big"));
  see("charts", await count(page, ".chart path.held"));
  see("waits in the list", await texts(page, "#applications .reason"));
  await screenshot(page, "overview");
}

async function application(page) {
  await follow(page, `#${running} a`);
  see("name", await texts(page, "h1"));
  see("tags", await texts(page, "#facts .tag"));
  see("why it waits", await texts(page, "#waits h3, #waits code"));
  see("links to its tracking URL", await count(page, "a[href*=javascript], #own-pages"));
  await until("two measurements", async () => (await count(page, "#containers .gauge")) === 2);
  see("asked for", await texts(page, "#containers td:nth-of-type(2)"));
  see("not measured", await count(page, "#containers :text-is('not measured')"));
  await appears(page, "#ended");
  see("ended", await texts(page, "#ended .badge"));
  await screenshot(page, "application");

  await follow(page, "#ended th a");
  see("ended container", await texts(page, "#heading .badge"));
  await follow(page, "#facts a:text('Attempt')");
  see("attempt", await texts(page, "#heading .badge"));
  await screenshot(page, "attempt");
  await follow(page, "#containers tr:nth-child(2) th a");
  see("container", await texts(page, "#facts dt"));
  await screenshot(page, "container");
}

async function growingLog(page) {
  await follow(page, "a.main:text('Log')");
  await follow(page, "#end-of-stderr a:text('Open')");
  const log = page.locator("#file pre");
  const hidden = () => log.evaluate((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight);
  writeFileSync(gate, "");
  await appears(page, "#file pre:has-text('after the gate')");
  see("the log follows its end", (await hidden()) < 8);
  await screenshot(page, "log");
  const plain = await page.request.get(page.url(), { headers: { Accept: "text/html, */*" } });
  see("a program gets", `${plain.headers()["content-type"]}, from ${(await plain.text()).slice(0, 1)}`);
  await follow(page, "#file a:text('Start')");
  see("the log's start", (await log.textContent()).split("\n").slice(0, 2));
}

async function nodePages(page) {
  await follow(page, "#heading .kicker a");
  see("on its node", await texts(page, ".card > h2:not(:has(small))"));
  for (const name of ["Applications", "Containers", "Node"]) {
    await follow(page, `.top nav a:text-is('${name}')`);
    see(`node's ${name}`, (await count(page, `main a[href*='${running.slice(12)}']`)) > 0);
    await screenshot(page, `node-${name.toLowerCase()}`);
  }
  see("node's health", await texts(page, "#heading .badge"));
  await follow(page, "#containers tr:has(.busy) th a");
  see("node's container", await texts(page, "#heading .badge"));
  const asAnotherUser = page.url().replace("alice", "mallory");
  await follow(page, "a.main:text('Log')");
  const log = page.url().replace("user.name=alice", "user.name=mallory");
  const status = async (address) => (await page.goto(address)).status();
  see("another user on the node", [await status(asAnotherUser), await status(log)]);
  await follow(page, ".top nav a:text-is('Containers')");
  see("another user's list on the node", await texts(page, "main .empty"));
  await follow(page, ".top nav a:text-is('The cluster')");
  see("back in the cluster", await texts(page, "h1"));
}

async function failure(page) {
  await open(page, `/proxy/${failed}/`);
  see("a failed job's proxy link", new URL(page.url()).pathname);
  see("anonymous sees", await texts(page, ".card > h2"));
  await page.locator(".viewer input:visible").fill("bob");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  see("diagnostics", (await texts(page, "#diagnostics pre"))[0].match(/cause=.*=cause/)[0]);
  await screenshot(page, "failed");
  await follow(page, "#am-log");
  see("its log", await texts(page, "#end-of-stderr pre"));
  await screenshot(page, "logs");
  const attempt = `/cluster/appattempt/${failed.replace("application", "appattempt")}_000001`;
  const statuses = [];
  for (const path of [attempt, "/cluster/app/application_1_1", "/cluster/app/x", "/cluster/no"]) {
    statuses.push((await open(page, path, "mallory")).status());
  }
  see("closed, unknown, garbled, no page", statuses);
}

async function queuesAndNodes(page) {
  await open(page, "/cluster/scheduler");
  see("queue", await texts(page, "[id='queue-root.etl'] td.figure"));
  see("its ledger", await count(page, "[id='queue-root.etl'] .badge"));
  await screenshot(page, "queues");
  await follow(page, "[id='queue-root.etl'] a");
  see("its users", await texts(page, "#users tbody th"));
  await screenshot(page, "queue");
  await follow(page, ".top nav a:text('Policies')");
  await appears(page, "#decisions");
  see("policy tiles", await texts(page, ".tile h2"));
  see("knob", await texts(page, ".tile:has(h2:text('Knob')) .big"));
  see("decision", (await texts(page, "#decisions td.chosen"))[0]);
  await screenshot(page, "policies");
  await follow(page, ".top nav a:text('Nodes')");
  see("nodes", (await texts(page, "#nodes .badge")).sort());
  await screenshot(page, "nodes");
  await follow(page, ".tabs a:has-text('Unhealthy')");
  see("health report", await texts(page, "#nodes .reason"));
  await follow(page, "a:text('Node labels')");
  see("labels", await texts(page, "#labels tbody th"));
  await follow(page, ".top nav a:text('About')");
  see("about", await texts(page, "#rules dd").then((all) => all[0]));
  await screenshot(page, "about");
}

async function list(page) {
  const rows = () => count(page, "tbody tr");
  const found = [];
  for (const path of ["/RUNNING", "/WAITING", "/failed", "?queue=etl", "?user=bob&type=yarn", ""]) {
    await open(page, `/cluster/apps${path}`);
    found.push(await rows());
  }
  see("running, waiting, failed, by queue, by user, all", found);
  const time = page.locator("tbody time").first();
  const shown = await time.textContent();
  const utc = await time.getAttribute("datetime");
  see("hours ahead of UTC", (Date.parse(`${shown.replace(" ", "T")}Z`) - Date.parse(utc)) / 3.6e6);
  await screenshot(page, "applications");
  await follow(page, "a[rel=next]");
  see("second page", await rows());

  await page.keyboard.press("/");
  await page.keyboard.type("ALICE 数据");
  await until("the search", async () => (await rows()) === 1 && (await count(page, `#${running}`)));
  await page.keyboard.press("Escape");
  await page.keyboard.press("j");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  see("found by keyboard", page.url().includes(running));
}

async function liveUpdates(page) {
  await open(page, "/cluster/apps");
  const link = await page.locator("tbody tr:nth-child(25) a").elementHandle();
  await link.evaluate((anchor) => (anchor.focus(), anchor.scrollIntoView({ block: "center" })));
  const place = async () => (await link.boundingBox()).y;
  const before = await place();
  const job = ["run", "--queue=root.default", "--memory=128", "--", "true"];
  await promisify(execFile)(process.env.COMPAT_SPINNERY, job);
  await appears(page, "tbody tr:first-child:has-text('SUCCEEDED')");
  const hasFocus = await link.evaluate((anchor) => anchor === document.activeElement);
  see("a new row keeps the focus", hasFocus);
  see("and the place", Math.abs((await place()) - before) < 3);
  await link.evaluate((anchor) => getSelection().selectAllChildren(anchor));
  await appears(page, "#live:text('Held')");
  see("and a selection", await page.evaluate(() => getSelection().toString()));
}

async function narrowAndDark(page) {
  await page.setViewportSize({ width: 390, height: 800 });
  await page.emulateMedia({ colorScheme: "dark" });
  const tooWide = [];
  for (const path of ["", "/apps", `/app/${running}`, "/scheduler", "/policies", "/nodes"]) {
    await open(page, `/cluster${path}`);
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      tooWide.push(path || "/");
    }
    await screenshot(page, `narrow-${path.split("/")[1] ?? "overview"}`);
  }
  see("too wide for a phone", tooWide.length ? tooWide : "none");
}

await browse(async (page, errors) => {
  const parts = [overview, application, growingLog, nodePages, failure, queuesAndNodes];
  for (const part of [...parts, list, liveUpdates, narrowAndDark]) {
    await part(page);
  }
  see("errors", errors.length ? errors : "none");
});
