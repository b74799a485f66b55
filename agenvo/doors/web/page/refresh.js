// Keeping something that the server works out up to date, without ever piling up requests.

import { on, session } from "./session.js";

const QUICKEST_MS = 400;

// Returns a function that asks for a refresh soon. There is also one every `idleMs` while the page
// is in sight. The slower the server is, the less often it is asked.
export function refreshing(load, show, idleMs) {
  let [timer, running, wanted, notBefore] = [0, false, false, 0];

  function soon() {
    wanted = true;
    if (running) return;
    clearTimeout(timer);
    timer = setTimeout(run, notBefore - performance.now());
  }

  async function run() {
    if (session.room === null || document.hidden) return;
    const [visit, began] = [session.visit, performance.now()];
    [running, wanted] = [true, false];
    const found = await load().catch(() => null); // the connection's own line tells of trouble
    running = false;
    const took = performance.now() - began;
    notBefore = found ? performance.now() + Math.min(Math.max(QUICKEST_MS, 2 * took), 5000) : 0;
    if (wanted && found) soon();
    else timer = setTimeout(run, wanted ? QUICKEST_MS : Math.min(Math.max(idleMs, 10 * took), 30000));
    if (found && visit === session.visit) show(found);
  }

  on("entered", soon);
  on("connected", soon);
  document.addEventListener("visibilitychange", soon);
  return soon;
}
