// What the browser scripts share: they drive the machine's Chromium and print their observations.
// harness/Chromium.java runs them.
import { accessSync, constants } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

const { chromium } = createRequire(import.meta.url)(process.env.COMPAT_PLAYWRIGHT_HOME);
const TIMEOUT_MS = 120_000;
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/** The values that the Java case passes to the script. */
export const given = JSON.parse(process.argv[2]);

/** Prints an observation, which the Java case records. */
export function see(label, value) {
  console.log(`${label}: ${Array.isArray(value) ? value.join(" | ") : value}`);
}

/** Polls `probe`, and returns its first truthy value. */
export async function until(what, probe) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await pause(50)) {
    const value = await probe();
    if (value) {
      return value;
    }
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** The text of each element that matches, with each run of white space reduced to one space. */
export async function texts(page, selector) {
  const found = await page.locator(selector).allTextContents();
  return found.map((text) => text.replace(/\s+/g, " ").trim());
}

/** Follows a link, and returns once the page that it leads to has loaded. */
export async function follow(page, selector) {
  await Promise.all([page.waitForEvent("load"), page.locator(selector).first().click()]);
}

/** Saves a screenshot, if `COMPAT_SCREENSHOTS` names a directory. */
export async function screenshot(page, name) {
  if (process.env.COMPAT_SCREENSHOTS) {
    const path = join(process.env.COMPAT_SCREENSHOTS, `${name}.png`);
    await page.screenshot({ path, fullPage: true });
  }
}

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  const names = ["chromium", "chromium-browser"];
  const candidates = directories.flatMap((directory) => names.map((name) => join(directory, name)));
  for (const path of process.env.CHROMIUM ? [process.env.CHROMIUM] : candidates) {
    try {
      accessSync(path, constants.X_OK);
      return path;
    } catch {
      continue;
    }
  }
  throw new Error("install Chromium (Debian: chromium), or name it in CHROMIUM");
}

/** Calls `visit` with a page, and with a list that collects the page's errors. */
export async function browse(visit) {
  const executablePath = findChromium();
  const browser = await chromium.launch({ executablePath, args: OFFLINE, timeout: TIMEOUT_MS });
  try {
    const viewport = { width: 1280, height: 800 };
    // A secure suite's certificate is its own issuer.
    const options = { viewport, timezoneId: "Asia/Shanghai", ignoreHTTPSErrors: true };
    const page = await browser.newPage(options);
    page.setDefaultTimeout(TIMEOUT_MS);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("dialog", (dialog) => errors.push(`dialog ${dialog.message()}`) && dialog.dismiss());
    page.on("console", (message) => {
      if (/Content.Security.Policy/i.test(message.text())) {
        errors.push(message.text());
      }
    });
    page.on("request", (request) => {
      if (!/^(data:|https?:\/\/(127\.0\.0\.1|localhost)[:/])/.test(request.url())) {
        errors.push(`a request for ${request.url()}`);
      }
    });
    await visit(page, errors);
  } finally {
    await browser.close();
  }
}
