// Keeps a page up to date by fetching it again and changing only what differs, so that the reader's
// focus, selection and scroll position are preserved.
"use strict";
(() => {
  const REFRESH_INTERVAL_MS = 3000;
  const TIMEOUT_MS = 20000;
  const TYPING_DELAY_MS = 150;
  /** The interval is at least this multiple of the load time, to unmatched a slow server. */
  const INTERVAL_PER_LOAD_TIME = 10;
  const BROWSER_HEADERS = { Accept: "text/html,application/xhtml+xml" };

  const statusButton = /** @type {HTMLButtonElement} */ (document.getElementById("live"));
  let isPaused = false;
  let timer = 0;
  let currentRequest = new AbortController();

  /** @param {"live" | "paused" | "stale"} state @param {string} text */
  function showStatus(state, text) {
    statusButton.className = state;
    statusButton.textContent = text;
    statusButton.title = isPaused ? "Resume the updates" : "Pause the updates";
  }

  /** @param {Document} page */
  function useLocalTime(page) {
    for (const time of page.querySelectorAll("time")) {
      const date = new Date(time.dateTime);
      const local = new Date(date.getTime() - date.getTimezoneOffset() * 60000);
      time.title = time.textContent ?? "";
      time.textContent = local.toISOString().slice(0, 19).replace("T", " ");
    }
  }

  /** @param {Element} box */
  const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;

  function followLogs() {
    for (const log of document.querySelectorAll("pre.follows:not([data-left])")) {
      log.scrollTop = log.scrollHeight;
    }
  }

  /** @param {Node} node */
  const keyOf = (node) => node.nodeName + (node instanceof Element ? `#${node.id}` : "");

  /** Changes `shown` until it equals `fresh`. @param {Node} shown @param {Node} fresh */
  function patch(shown, fresh) {
    if (shown === statusButton || shown.isEqualNode(fresh)) {
      return;
    }
    if (!(shown instanceof Element && fresh instanceof Element)) {
      shown.nodeValue = fresh.nodeValue;
      return;
    }
    // A log's tail moves as it grows, which would shift the lines of a reader who has scrolled up.
    if (shown.matches("figure:has(pre[data-left])")) {
      return;
    }
    for (const name of shown.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) {
        shown.removeAttribute(name);
      }
    }
    for (const { name, value } of fresh.attributes) {
      if (name !== "open" && shown.getAttribute(name) !== value) {
        shown.setAttribute(name, value);
      }
    }
    patchChildren(shown, fresh);
  }

  /** @param {Element} shown @param {Element} fresh */
  function patchChildren(shown, fresh) {
    /** @type {Map<string, ChildNode[]>} */
    const unmatched = new Map();
    for (const child of shown.childNodes) {
      unmatched.set(keyOf(child), [...(unmatched.get(keyOf(child)) ?? []), child]);
    }
    const pairs = Array.from(fresh.childNodes, (model) => ({
      model,
      child: unmatched.get(keyOf(model))?.shift(),
    }));
    [...unmatched.values()].flat().forEach((child) => child.remove());
    let cursor = shown.firstChild;
    for (const { model, child } of pairs) {
      if (child === cursor) {
        cursor = cursor.nextSibling;
      } else {
        shown.insertBefore(child ?? model, cursor);
      }
      if (child) {
        patch(child, model);
      }
    }
  }

  /** @param {Document} fresh */
  function show(fresh) {
    const focused = document.activeElement;
    for (const log of document.querySelectorAll("pre.follows")) {
      log.toggleAttribute("data-left", !isAtEnd(log));
    }
    useLocalTime(fresh);
    document.title = fresh.title;
    patch(document.body, fresh.body);
    followLogs();
    // A row that has been moved in the document has lost the focus.
    if (focused instanceof HTMLElement && focused !== document.activeElement) {
      focused.focus({ preventScroll: true });
    }
  }

  /** @param {boolean} isUserInitiated Whether the reader has changed a filter, and waits. */
  async function refresh(isUserInitiated) {
    clearTimeout(timer);
    currentRequest.abort();
    const request = (currentRequest = new AbortController());
    if (!isUserInitiated && (isPaused || document.hidden)) {
      return;
    }
    const started = performance.now();
    try {
      const limit = AbortSignal.any([request.signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const reply = await fetch(location.href, {
        headers: BROWSER_HEADERS,
        redirect: "manual",
        signal: limit,
      });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      const { status } = fresh.body.dataset;
      if (status !== "200" && status !== document.body.dataset.status) {
        showStatus("stale", "Out of date: reload");
      } else if (!isUserInitiated && getSelection()?.isCollapsed === false) {
        showStatus("paused", "Held while you select");
      } else {
        show(fresh);
        showStatus(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
      }
    } catch {
      if (request.signal.aborted) {
        return;
      }
      showStatus("stale", "No answer");
    }
    const loadTime = performance.now() - started;
    const pause = Math.max(REFRESH_INTERVAL_MS, INTERVAL_PER_LOAD_TIME * loadTime);
    timer = setTimeout(() => refresh(false), Math.min(pause, TIMEOUT_MS));
  }

  function togglePause() {
    isPaused = !isPaused;
    showStatus(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
    void refresh(false);
  }

  /** @param {Event} event */
  function filterAsTyped({ target }) {
    const form = target instanceof Element && target.closest("form.filters");
    if (form instanceof HTMLFormElement) {
      const fields = Array.from(new FormData(form), ([name, value]) => [name, String(value)]);
      const address = new URL(location.href);
      address.search = new URLSearchParams(fields.filter(([, value]) => value)).toString();
      history.replaceState(null, "", address);
      clearTimeout(timer);
      currentRequest.abort();
      timer = setTimeout(() => refresh(true), TYPING_DELAY_MS);
    }
  }

  /** @param {1 | -1} step */
  function stepThroughRows(step) {
    const rows = [...document.querySelectorAll("tbody tr:has(a)")];
    const now = rows.findIndex((row) => row.contains(document.activeElement));
    rows[Math.max(now + step, 0)]?.querySelector("a")?.focus();
  }

  /** @type {Record<string, () => void>} */
  const SHORTCUTS = {
    "/": () => {
      const search = document.querySelector("input[type=search]");
      if (search instanceof HTMLElement) {
        search.focus();
      }
    },
    j: () => stepThroughRows(1),
    k: () => stepThroughRows(-1),
    p: togglePause,
  };

  /** @param {KeyboardEvent} event */
  function handleKey(event) {
    const { target, key } = event;
    if (target instanceof HTMLElement && target.matches("input, select")) {
      if (key === "Escape") {
        event.preventDefault();
        target.blur();
      }
    } else if (Object.hasOwn(SHORTCUTS, key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
      event.preventDefault();
      SHORTCUTS[key]();
    }
  }

  statusButton.addEventListener("click", togglePause);
  document.addEventListener("keydown", handleKey);
  document.addEventListener("input", filterAsTyped);
  document.addEventListener("visibilitychange", () => refresh(false));
  statusButton.hidden = false;
  showStatus("live", "Live");
  useLocalTime(document);
  followLogs();
  timer = setTimeout(() => refresh(false), REFRESH_INTERVAL_MS);
})();
