// Pages through the lists of ten thousand applications. See cases/Pages.java.
import { browse, follow, given, see, texts } from "./browser.mjs";

await browse(async (page, errors) => {
  const names = async (path) => {
    const reply = await page.goto(`${given.home}/cluster/apps${path}`);
    const all = await texts(page, "tbody th a");
    const isSmall = (await reply.body()).length < 64 * 1024;
    return `${all.length}, from ${all[0]} to ${all.at(-1)}; under 64 KB: ${isSmall}`;
  };
  see("first page", await names("?user=carol"));
  await follow(page, "a[rel=next]");
  see("second page", (await texts(page, "tbody th a"))[0]);
  see("last page", await names("?user=carol&page=200"));
  see("pages after it", await page.locator("a[rel=next]").count());
  see("the oldest, by search", await names("?search=CROWD-00001"));
  see("those that wait", await names("/WAITING?user=carol"));
  see("errors", errors.length ? errors : "none");
});
