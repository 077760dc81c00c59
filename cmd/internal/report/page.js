// @ts-check
// What every page has. All that comes from a target reaches a page as text nodes.
"use strict";

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @type {(n: number) => string} */
const number = (n) => n.toLocaleString("en-US");

/** Cuts a name in the middle, since both its ends tell. @type {(name: string, pixels: number) => string} */
function cut(name, pixels) {
  const room = Math.max(Math.floor(pixels / 7.6), 2); // a character of the fixed font, at most
  return name.length <= room ? name : `${name.slice(0, (room - 1) >> 1)}…${name.slice(name.length - (room >> 1))}`;
}

/** The view is in the URL's fragment, so that reload, Back and a shared link restore it. */
const view = {
  state: new URLSearchParams(),
  /** @type {any[]} */
  controls: [],
  /** The key whose text is being typed. Back undoes the word, not each letter. */
  typing: "",

  /** @type {(key: string) => string} */
  get: (key) => view.state.get(key) ?? "",

  /**
   * Changes parts of the view, and draws it. An empty value is the default.
   * @param {Record<string, string>} changes
   * @param {string} [typing] names a run of changes that are one step
   */
  set(changes, typing = "") {
    const before = String(view.state);
    for (const [key, value] of Object.entries(changes)) {
      if (value === "") view.state.delete(key);
      else view.state.set(key, value);
    }
    if (String(view.state) === before) return;
    try {
      history[typing && typing === view.typing ? "replaceState" : "pushState"](null, "", `#${view.state}`);
    } catch {
      // Browsers limit how often. The next change catches up.
    }
    view.typing = typing;
    view.show();
  },

  /**
   * Makes a control a part of the view, under its id.
   * @param {string} id
   * @param {Record<string, string>} [resets] what a change to it outdates
   */
  bind(id, resets = {}) {
    const control = byId(id);
    view.controls.push(control);
    control.oninput = () => {
      const value = control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;
      view.set({ ...resets, [id]: value }, control.type === "search" ? id : "");
    };
  },

  /** @type {() => void} */
  draw() {},

  show() {
    for (const control of view.controls) {
      if (control.type === "checkbox") control.checked = view.get(control.id) !== "";
      else if (control.value !== view.get(control.id)) control.value = view.get(control.id);
      if (control.selectedIndex < 0) { // a choice that this page's data lacks
        control.value = "";
        view.state.delete(control.id);
      }
    }
    document.documentElement.style.colorScheme = view.get("theme");
    view.draw();
  },

  /** @param {() => void} draw shows the view as the URL has it */
  start(draw) {
    const load = () => {
      view.state = new URLSearchParams(location.hash.slice(1));
      view.typing = "";
      view.show();
    };
    view.draw = draw;
    addEventListener("popstate", load);
    load();
  },
};

/** Runs draw only if what it depends on differs from last time. @type {(draw: () => void) => (...inputs: unknown[]) => void} */
function whenChanged(draw) {
  /** @type {unknown[] | undefined} */
  let last;
  return (...inputs) => {
    if (last?.every((input, i) => input === inputs[i])) return;
    last = inputs;
    draw();
  };
}

/**
 * Makes keys work, and lists them. An action that returns false leaves its key to the browser.
 * @param {[keys: string[], what: string, action: (event: KeyboardEvent) => unknown][]} keys
 */
function bindKeys(keys) {
  keys.push([["t"], "light or dark", () => byId("theme").click()]);
  /** @type {Record<string, string>} */
  const caps = { ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
  byId("keys").append(...keys.map(([names, what]) => element("span", "", ...names.map((name) => element("kbd", "", caps[name] ?? name)), what)));
  addEventListener("keydown", (event) => {
    const isTyped = /** @type {any} */ (event.target).type === "search" && event.key.length === 1;
    if (isTyped || event.target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = keys.find(([names]) => names.includes(event.key))?.[2];
    if (action && action(event) !== false) event.preventDefault();
  });
}

/** Shows lines in a folded box, if there are any. @type {(id: string, title: string, lines: string[]) => void} */
function showFolded(id, title, lines) {
  byId(id).hidden = lines.length === 0;
  byId(id).append(element("summary", "", `${title}: ${number(lines.length)}`), element("pre", "", lines.join("\n")));
}

byId("theme").onclick = () => {
  const isDark = view.get("theme") ? view.get("theme") === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  view.set({ theme: isDark ? "light" : "dark" });
};
