// Goes from the overview to a running Spark job, its logs and its own pages.
// See cases/SparkPages.java.
import { browse, follow, given, screenshot, see, texts, until } from "./browser.mjs";

await browse(async (page, errors) => {
  await page.goto(given.home);
  await follow(page, "#applications th a");
  const application = page.url();
  const measured = page.locator("#containers .gauge");
  await until("two measurements", async () => (await measured.count()) === 2);
  see("asked for", await texts(page, "#containers td:nth-of-type(2)"));
  await screenshot(page, "spark-application");
  await follow(page, "#containers tr:nth-child(2) a:text('Log')");
  await page.locator("#end-of-stderr:has-text('Running task')").waitFor();
  see("the executor's log", "shows its task");
  see("errors", errors.length ? errors : "none");

  await page.goto(application);
  await follow(page, "#own-pages");
  see("its own pages", (await page.title()).includes("Spark Jobs"));
  await page.locator(".expand-application-timeline").click();
  await page.locator("#application-timeline .vis-item.job").first().waitFor();
  see("its timeline", "shows the job");
  await screenshot(page, "spark-timeline");
});
