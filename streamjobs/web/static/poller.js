// Repeats a task, one run at a time, so that an old answer never replaces a newer one.

import { Refusal } from "./api.js";

const REST_PER_WORK = 4; // a costly question is asked less often, to leave the worker its time

export class Poller {
  #aborter = new AbortController();
  #isDue = true;
  #ring = () => {};

  // `isWanted` says whether to run unasked. A refusal that the task lets through is tried again.
  constructor(task, isWanted, restMs, longestRestMs = restMs) {
    Object.assign(this, { task, isWanted, restMs, longestRestMs });
  }

  async run() {
    for (;;) {
      const started = performance.now();
      if (this.#isDue || this.isWanted()) await this.#runOnce();
      const earnedMs = Math.max(this.restMs, REST_PER_WORK * (performance.now() - started));
      if (!this.#isDue) await this.#rest(Math.min(earnedMs, this.longestRestMs));
    }
  }

  // Runs once more, as soon as the run in hand has ended.
  wake() {
    this.#isDue = true;
    this.#ring();
  }

  abort() {
    this.#isDue = false;
    this.#aborter.abort();
  }

  restart() {
    this.abort();
    this.wake();
  }

  async #runOnce() {
    this.#isDue = false;
    const { signal } = (this.#aborter = new AbortController());
    try {
      await this.task(signal);
    } catch (error) {
      if (!signal.aborted && !(error instanceof Refusal)) reportError(error);
    }
  }

  #rest(ms) {
    return new Promise((resolve) => {
      this.#ring = resolve;
      setTimeout(resolve, ms);
    });
  }
}
