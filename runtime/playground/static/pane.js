// A part of the page that shows something fetched from the server.

import { isPassing } from "./api.js";
import { server } from "./connection.js";
import { errorBox } from "./dom.js";

export class Pane {
  #latestRun = 0;
  #failedLoad = null;

  constructor(element) {
    this.element = element;
    server.addEventListener("back", () => this.#failedLoad && this.show(this.#failedLoad));
  }

  /**
   * Shows the elements that `load` resolves to, unless a later call has come meanwhile. If it fails because the server
   * is away or wants a key, it runs again when that has changed.
   */
  async show(load) {
    const run = ++this.#latestRun;
    this.#failedLoad = null;
    this.element.ariaBusy = "true";
    let elements;
    let failedLoad = null;
    try {
      elements = await load();
    } catch (error) {
      elements = [errorBox(error)];
      failedLoad = isPassing(error) ? load : null;
    }
    if (run === this.#latestRun) {
      this.#failedLoad = failedLoad;
      this.element.replaceChildren(...elements.filter(Boolean));
      this.element.ariaBusy = "false";
    }
  }

  clear() {
    return this.show(() => []);
  }
}
