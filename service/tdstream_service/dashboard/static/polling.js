// Polling that pays its way: each job rests in proportion to what it last cost, and none runs in a hidden tab.

import { Failed } from "./api.js";

const BUSY_RATE = 20_000; // steps a second, past which the intake may want every cycle
// The cost includes drawing, because the browser may share the service's cores.
const WHEN_BUSY = { least: 2000, rest: 200 };
const RETRY = 1000;
const PAGE_START = 1500; // ms by which loading may hold up a job's first run

const jobs = [];
let busy = false;

export const isBusy = () => busy;

export function setLoad(stepsPerSecond) {
  busy = stepsPerSecond > BUSY_RATE;
}

/**
 * Run `work` again and again, but only when `version()` has changed; null means that there is nothing to do.
 * It rests `pace.least` ms, or `pace.rest` times its cost. `work` gets a function that says whether its result
 * is still wanted, and returns true if it must run again anyway. The function returned runs it now.
 */
export function poll(work, version, pace) {
  let [done, ended, turn, running, failed] = [null, 0, 0, false, false];
  let costs = []; // of the last two runs: one alone may have been held up by something else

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
    if (!failed) costs = [costs.at(-1) ?? ended - began - PAGE_START, ended - began];
  }

  jobs.push(() => {
    const { least, rest } = busy ? WHEN_BUSY : pace;
    const pause = failed ? RETRY : Math.max(least, costs.length && rest * Math.min(...costs));
    if (!running && performance.now() >= ended + pause && version() !== done) run();
  });
  return run;
}

setInterval(() => document.hidden || jobs.forEach((job) => job()), 100);
