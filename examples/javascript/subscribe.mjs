// Prints every event once and in order, from the oldest: node subscribe.mjs [REPLAY_ENDPOINT]
import { Request } from "zeromq";

const endpoint = process.argv[2] ?? "tcp://127.0.0.1:5558"; // the replay endpoint: the port after --publish
const socket = new Request({ receiveTimeout: 3000, relaxed: true, correlate: true });
socket.connect(endpoint);

let cursor = { after: 0 }; // store this with your results to resume after a crash
let isComplete = false;
for (;;) {
  await socket.send(JSON.stringify(cursor));
  const [header, body] = await socket.receive().catch(() => []);
  if (!header) {
    console.error(`no reply from the replay endpoint ${endpoint}; retrying`);
    continue;
  }
  const page = JSON.parse(header);
  if (page.error) {
    console.error(page.error);
  } else {
    if (cursor.journal && page.journal !== cursor.journal && !isComplete) console.error("gap: replaced");
    for (const line of page.offsets.length ? body.toString().split("\n") : []) {
      const event = JSON.parse(line);
      if (event.type === "gap") console.error(`gap: ${event.reason}`);
      else console.log(line);
    }
    cursor = { journal: page.journal, after: page.next };
    isComplete = page.closed && !page.durable;
  }
  if (page.error || page.closed) await new Promise((resolve) => setTimeout(resolve, 500));
}
