// A message's link may be opened in a new tab, which has no token yet. It takes the token and the
// name of the tab that was used last, since that is where the link was.

import * as api from "./api.js";
import { me, session } from "./session.js";

const ANSWERS_MS = 300;
const tabs = new BroadcastChannel(`tabs ${location.pathname}`);
let used = Date.now();
let offers = [];
let use = () => {};

export function borrowToken(taker) {
  use = taker;
  tabs.postMessage({ asks: true });
}

function choose() {
  const [latest] = offers.sort((a, b) => b.used - a.used);
  offers = [];
  if (api.token()) return;
  if (latest.speaker) sessionStorage.setItem("speaker", latest.speaker);
  used = 0; // it has been opened, perhaps in the background, but not used
  use(latest.token);
}

tabs.addEventListener("message", ({ data }) => {
  if (data.asks && session.room !== null) tabs.postMessage({ token: api.token(), speaker: me(), used });
  if (data.token && !api.token() && offers.push(data) === 1) setTimeout(choose, ANSWERS_MS);
});
for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (used = Date.now()), true);
