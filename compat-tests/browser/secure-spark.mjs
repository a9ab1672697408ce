// Opens a running Spark job's own pages through the proxy, under SPNEGO.
// See secure/WholeSite.java.
import { browse, follow, given, screenshot, see, until } from "./browser.mjs";

await browse(async (page, errors) => {
  const refused = [];
  page.on("response", (response) => {
    if ([401, 403].includes(response.status())) {
      refused.push(response.url());
    }
  });
  const url = new URL(given.pages).origin;
  await page.context().addCookies([{ name: "hadoop.auth", value: `"${given.cookie}"`, url }]);

  await page.goto(given.pages);
  see("its own pages", (await page.title()).includes("Spark Jobs"));
  await page.locator(".expand-application-timeline").click();
  await page.locator("#application-timeline .vis-item.job").first().waitFor();
  see("its timeline", "shows the job");

  // The page's scripts fill this table from Spark's REST API.
  await follow(page, "a:text('Executors')");
  const rows = page.locator("#active-executors-table tbody tr");
  await until("the driver and the executor", async () => (await rows.count()) === 2);
  see("its executors", await rows.count());
  await screenshot(page, "secure-spark-executors");
  see("refused", refused.length ? refused : "nothing");
  see("errors", errors.length ? errors : "none");
});
