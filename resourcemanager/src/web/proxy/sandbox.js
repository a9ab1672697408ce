// Runs first in each page of an application. It gives back, harmlessly, what the sandbox takes
// from a page that means no harm. Nothing here protects anything: a page is free to undo it.
"use strict";
(() => {
  const pass = document.currentScript?.dataset.pass ?? "";
  const home = location.href.match(/^.*?\/proxy\/application_\d+_\d+\//)?.[0];

  /** @param {string | URL} address */
  function withPass(address) {
    const url = new URL(address, document.baseURI);
    if (home && url.href.startsWith(home)) {
      url.search += `${url.search ? "&" : ""}spinnery.pass=${pass}`;
    }
    return url.href;
  }

  XMLHttpRequest.prototype.open = new Proxy(XMLHttpRequest.prototype.open, {
    apply: (open, request, [method, address, ...rest]) =>
      Reflect.apply(open, request, [method, withPass(address), ...rest]),
  });
  const plainFetch = window.fetch;
  window.fetch = async (what, options) => {
    if (!(what instanceof Request)) {
      return plainFetch(withPass(what), options);
    }
    const { method, headers, signal } = what;
    const body = what.body && (await what.blob());
    return plainFetch(withPass(what.url), { method, headers, signal, body, ...options });
  };

  // Under SPNEGO a page's scripts, styles and images need the pass too. It goes into their path, so
  // that it also holds for whatever they refer to. An observer runs before a script is fetched.
  if (home && document.currentScript?.hasAttribute("data-credentials")) {
    const homeWithPass = `${home}spinnery.pass=${pass}/`;
    const map = document.createElement("script");
    map.type = "importmap";
    map.nonce = document.currentScript.nonce ?? "";
    map.text = JSON.stringify({ imports: { [home]: homeWithPass, [homeWithPass]: homeWithPass } });
    document.currentScript.after(map);
    const resources = "script[src], img[src], link[rel=stylesheet][href]";
    new MutationObserver(() => {
      for (const element of document.querySelectorAll(resources)) {
        const name = element.localName === "link" ? "href" : "src";
        const address = String(Reflect.get(element, name));
        if (address.startsWith(home) && !address.startsWith(homeWithPass)) {
          element.setAttribute(name, homeWithPass + address.slice(home.length));
        }
      }
    }).observe(document, { childList: true, subtree: true });
  }

  // In a sandbox even a look at these throws. The stand-ins last as long as the page.
  for (const name of ["localStorage", "sessionStorage"]) {
    /** @type {Map<string, string>} */
    const items = new Map();
    /** @type {Storage} */
    const value = {
      get length() {
        return items.size;
      },
      key: (index) => [...items.keys()][index] ?? null,
      getItem: (key) => items.get(String(key)) ?? null,
      setItem: (key, item) => void items.set(String(key), String(item)),
      removeItem: (key) => void items.delete(String(key)),
      clear: () => items.clear(),
    };
    Object.defineProperty(window, name, { value });
  }
  Object.defineProperty(document, "cookie", { get: () => "", set: () => {} });
})();
