// The machine's Chromium, for scripts that say what they see. harness/Chromium.java runs them.
import { accessSync, constants } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

const { chromium } = createRequire(import.meta.url)(process.env.COMPAT_PLAYWRIGHT_HOME);
const LIMIT_MS = 120_000;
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

/** What the case hands over. */
export const given = JSON.parse(process.argv[2]);

export function see(label, value) {
  console.log(`${label}: ${Array.isArray(value) ? value.join(" | ") : value}`);
}

/** The first value of `probe` that is true to JavaScript. */
export async function until(what, probe) {
  for (const deadline = Date.now() + LIMIT_MS; Date.now() < deadline; await pause(50)) {
    const value = await probe();
    if (value) {
      return value;
    }
  }
  throw new Error(`waited in vain for ${what}`);
}

/** Of each match, with runs of white space as one. */
export async function texts(page, selector) {
  const found = await page.locator(selector).allTextContents();
  return found.map((text) => text.replace(/\s+/g, " ").trim());
}

/** Follows a link, and returns once the page that it leads to has loaded. */
export async function follow(page, selector) {
  await Promise.all([page.waitForEvent("load"), page.locator(selector).first().click()]);
}

/** Keeps a picture of the page where `COMPAT_SCREENSHOTS` names a directory. */
export async function picture(page, name) {
  if (process.env.COMPAT_SCREENSHOTS) {
    const path = join(process.env.COMPAT_SCREENSHOTS, `${name}.png`);
    await page.screenshot({ path, fullPage: true });
  }
}

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  const candidates = directories.flatMap((it) => [join(it, "chromium"), join(it, "chromium-browser")]);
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

/** Gives `walk` a page, and a list of all that has gone wrong in it so far. */
export async function browse(walk) {
  const executablePath = findChromium();
  const browser = await chromium.launch({ executablePath, args: OFFLINE, timeout: LIMIT_MS });
  try {
    const viewport = { width: 1280, height: 800 };
    const page = await browser.newPage({ viewport, timezoneId: "Asia/Shanghai" });
    page.setDefaultTimeout(LIMIT_MS);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("dialog", (dialog) => errors.push(`dialog ${dialog.message()}`) && dialog.dismiss());
    page.on("console", (message) => {
      if (/Content.Security.Policy/i.test(message.text())) {
        errors.push(message.text());
      }
    });
    page.on("request", (request) => {
      if (!/^(data:|http:\/\/(127\.0\.0\.1|localhost)[:/])/.test(request.url())) {
        errors.push(`a request for ${request.url()}`);
      }
    });
    await walk(page, errors);
  } finally {
    await browser.close();
  }
}
