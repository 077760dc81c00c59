// @ts-check
"use strict";

/** The view is in the URL's fragment, so that reload, Back and a shared link restore it. */
const view = {
  /** @type {(key: string) => string} */
  get: (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "",

  /**
   * Changes a part of the view, and draws it.
   * @param {string} key
   * @param {string} value empty for the default
   * @param {boolean} [isStep] whether Back should undo just this, as it should not for each letter typed
   */
  set(key, value, isStep = true) {
    const state = new URLSearchParams(location.hash.slice(1));
    if (value === "") state.delete(key);
    else state.set(key, value);
    history[isStep ? "pushState" : "replaceState"](null, "", `#${state}`);
    view.draw();
  },

  /** @type {() => void} */
  draw() {},

  /** @param {() => void} draw shows the view as the URL has it */
  start(draw) {
    view.draw = draw;
    addEventListener("popstate", draw);
    draw();
  },
};
