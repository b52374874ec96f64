// Polling that pays its way: each job rests in proportion to what it last cost, and none runs in a hidden tab.

import { Failed } from "./api.js";

const BUSY_RATE = 20_000; // steps a second, past which the intake may want every cycle
const REST_WHEN_BUSY = 100; // times the cost, which includes drawing: the browser may share the service's cores
const RETRY = 1000;

const jobs = [];
let busy = false;

export function setLoad(stepsPerSecond) {
  busy = stepsPerSecond > BUSY_RATE;
}

/**
 * Run `work` again and again, but only when `version()` has changed; null means that there is nothing to do.
 * It rests `least` ms, or `rest` times its cost. `work` gets a function that says whether its result is still
 * wanted, and returns true if it must run again anyway. The function returned runs it now, for a person's action.
 */
export function poll(work, version, { least, rest }) {
  let [done, ended, turn, running, failed] = [null, 0, 0, false, false];
  let costs = [0]; // of the last two runs: one alone may have been held up by the page's start

  async function run() {
    const [wanted, mine, began] = [version(), ++turn, performance.now()];
    running = wanted !== null;
    if (!running) return;
    let again = true;
    try {
      again = await work(() => mine === turn);
      failed = false;
    } catch (error) {
      if (!(error instanceof Failed)) reportError(error); // the list of streams tells of a service that is away
      failed = true;
    }
    if (mine !== turn) return;
    [done, ended, running] = [again ? null : wanted, performance.now(), false];
    if (!failed) costs = [costs.at(-1), ended - began];
  }

  jobs.push(() => {
    const earned = Math.min(...costs) * (busy ? REST_WHEN_BUSY : rest);
    const pause = failed ? RETRY : Math.max(least, earned);
    if (!running && performance.now() >= ended + pause && version() !== done) run();
  });
  return run;
}

setInterval(() => document.hidden || jobs.forEach((job) => job()), 100);
