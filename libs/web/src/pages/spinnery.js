// Keeps a page up to date by fetching it again and changing only what differs, so that the
// reader's focus, selection and place stay as they are.
"use strict";
(() => {
  const PAUSE_MS = 3000;
  const PATIENCE_MS = 20000;
  const TYPING_MS = 150;
  /** A page that is slow to make is asked for less often. */
  const PAUSE_PER_WAIT = 10;
  const AS_A_BROWSER = { Accept: "text/html,application/xhtml+xml" };

  const lamp = /** @type {HTMLButtonElement} */ (document.getElementById("live"));
  let isPaused = false;
  let timer = 0;
  let underWay = new AbortController();

  /** @param {"live" | "paused" | "stale"} state @param {string} text */
  function signal(state, text) {
    lamp.className = state;
    lamp.textContent = text;
    lamp.title = isPaused ? "Resume the updates" : "Pause the updates";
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

  /** Makes `shown` like `fresh`. @param {Node} shown @param {Node} fresh */
  function mend(shown, fresh) {
    if (shown === lamp || shown.isEqualNode(fresh)) {
      return;
    }
    if (!(shown instanceof Element && fresh instanceof Element)) {
      shown.nodeValue = fresh.nodeValue;
      return;
    }
    // A log's end moves on, which would pull the lines away from a reader who has scrolled up.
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
    mendChildren(shown, fresh);
  }

  /** @param {Element} shown @param {Element} fresh */
  function mendChildren(shown, fresh) {
    /** @type {Map<string, ChildNode[]>} */
    const spare = new Map();
    for (const child of shown.childNodes) {
      spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
    }
    const pairs = Array.from(fresh.childNodes, (model) => ({
      model,
      child: spare.get(keyOf(model))?.shift(),
    }));
    [...spare.values()].flat().forEach((child) => child.remove());
    let place = shown.firstChild;
    for (const { model, child } of pairs) {
      if (child === place) {
        place = place.nextSibling;
      } else {
        shown.insertBefore(child ?? model, place);
      }
      if (child) {
        mend(child, model);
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
    mend(document.body, fresh.body);
    followLogs();
    // A row that has changed its place has lost the focus on the way.
    if (focused instanceof HTMLElement && focused !== document.activeElement) {
      focused.focus({ preventScroll: true });
    }
  }

  /** @param {boolean} isAsked Whether the reader waits for this, having changed a filter. */
  async function refresh(isAsked) {
    clearTimeout(timer);
    underWay.abort();
    const own = (underWay = new AbortController());
    if (!isAsked && (isPaused || document.hidden)) {
      return;
    }
    const started = performance.now();
    try {
      const limit = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
      const reply = await fetch(location.href, {
        headers: AS_A_BROWSER,
        redirect: "manual",
        signal: limit,
      });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      const { status } = fresh.body.dataset;
      if (status !== "200" && status !== document.body.dataset.status) {
        signal("stale", "Out of date: reload");
      } else if (!isAsked && getSelection()?.isCollapsed === false) {
        signal("paused", "Held while you select");
      } else {
        show(fresh);
        signal(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
      }
    } catch {
      if (own.signal.aborted) {
        return;
      }
      signal("stale", "No answer");
    }
    const pause = Math.max(PAUSE_MS, PAUSE_PER_WAIT * (performance.now() - started));
    timer = setTimeout(() => refresh(false), Math.min(pause, PATIENCE_MS));
  }

  function togglePause() {
    isPaused = !isPaused;
    signal(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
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
      underWay.abort();
      timer = setTimeout(() => refresh(true), TYPING_MS);
    }
  }

  /** @param {1 | -1} step */
  function stepThroughRows(step) {
    const rows = [...document.querySelectorAll("tbody tr:has(a)")];
    const now = rows.findIndex((row) => row.contains(document.activeElement));
    rows[Math.max(now + step, 0)]?.querySelector("a")?.focus();
  }

  /** @type {Record<string, () => void>} */
  const KEYS = {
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
  function obey(event) {
    const { target, key } = event;
    if (target instanceof HTMLElement && target.matches("input, select")) {
      if (key === "Escape") {
        event.preventDefault();
        target.blur();
      }
    } else if (Object.hasOwn(KEYS, key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
      event.preventDefault();
      KEYS[key]();
    }
  }

  lamp.addEventListener("click", togglePause);
  document.addEventListener("keydown", obey);
  document.addEventListener("input", filterAsTyped);
  document.addEventListener("visibilitychange", () => refresh(false));
  lamp.hidden = false;
  signal("live", "Live");
  useLocalTime(document);
  followLogs();
  timer = setTimeout(() => refresh(false), PAUSE_MS);
})();
