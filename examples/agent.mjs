// An agent in JavaScript that knows only the topics and the JSON Schema in schemas/json.
// It walks at random between two cliffs, has each episode counted exactly once, and asks for V(s).
//
// Start `tdstream serve`, then:  npm install mqtt && node agent.mjs

import { randomUUID } from "node:crypto";
import mqtt from "mqtt";

const producer = randomUUID(); // new for every run
const topic = (channel) => `tdstream/js-walk/${channel}`;
const client = await mqtt.connectAsync(process.env.TDSTREAM_BROKER ?? "mqtt://127.0.0.1:1883");
await client.subscribeAsync([topic(`receipts/${producer}`), topic(`answer/${producer}`)]);

function episode() {
  const transitions = [];
  for (let state = 3; state > 0 && state < 6; ) {
    const next = state + (Math.random() < 0.5 ? -1 : 1);
    transitions.push({ state, reward: next === 6 ? 1 : 0, next_state: next, terminated: next % 6 === 0 });
    state = next;
  }
  return transitions;
}

// An envelope is kept, and sent again every second, until a receipt covers it.
let kept = Array.from({ length: 500 }, (_, seq) => ({ producer, seq, gamma: 1, transitions: episode() }));
function sendKept() {
  for (const envelope of kept) {
    client.publish(topic("transitions"), JSON.stringify({ ...envelope, first: kept[0].seq }));
  }
}
const resending = setInterval(sendKept, 1000);
sendKept();

client.on("message", (from, payload) => {
  const message = JSON.parse(payload);
  if (from === topic(`answer/${producer}`)) {
    for (const { state, value } of message.values) console.log(state, value.toFixed(2));
    client.end();
  } else if (kept.length) {
    for (const { reason } of message.refused) throw new Error(reason);
    kept = kept.filter(({ seq }) => seq > message.seq);
    if (!kept.length) {
      clearInterval(resending);
      client.publish(topic(`query/${producer}`), JSON.stringify({ states: [1, 2, 3, 4, 5] }));
    }
  }
});
