// A stream's snapshot, state and conditions.
import { sendRequest, getStreamPath } from "streamseg/api.js";
import { createElement, createName, renderIfChanged, createSwatch } from "streamseg/dom.js";
import { formatClockTime, formatCondition, isFault, formatLocalTime, getTagColor } from "streamseg/format.js";

const MAX_DELAY_SECONDS = 5;
// Browsers allow six connections per host. The others are reserved for state polling and the history.
const MAX_SNAPSHOT_REQUESTS = 3;
const pendingTiles = new Set();
let activeRequestCount = 0;

/** Return a stream's state label, its severity (a CSS class) and a sort rank, lowest for the most severe. */
export function getDisplayState({ up, finished, reason, live, conditions, delay }) {
  if (finished && (!reason || reason === "finished")) return { label: "finished", severity: "idle", rank: 4 };
  if (finished) return { label: "failed", severity: "bad", rank: 0 };
  if (!up && reason) return { label: "down", severity: "bad", rank: 0 };
  if (!up) return { label: live ? "connecting" : "waiting", severity: live ? "warn" : "idle", rank: live ? 2 : 4 };
  if (conditions.some(isFault)) return { label: "fault", severity: "bad", rank: 1 };
  if (live && delay > MAX_DELAY_SECONDS) return { label: "late", severity: "warn", rank: 2 };
  return { label: "up", severity: "good", rank: 3 };
}

async function loadPendingSnapshots() {
  if (activeRequestCount >= MAX_SNAPSHOT_REQUESTS) return;
  activeRequestCount++;
  for (const tile of pendingTiles) {
    pendingTiles.delete(tile);
    await tile.loadSnapshot();
  }
  activeRequestCount--;
}

export class Tile {
  #canvas = createElement("canvas", { hidden: true });
  #chips = createElement("span.chips");
  #overlay = createElement("span.overlay");
  #tag = createElement("span.tag");
  #time = createElement("span.quiet");
  #snapshotTime = null;

  constructor(name, selector, properties) {
    this.name = name;
    this.node = createElement(
      `${selector}.tile`,
      properties,
      createElement("span.frame", {}, this.#canvas, this.#overlay, this.#chips),
      createElement("span.caption", {}, createElement("strong", {}, createName(name)), this.#tag, this.#time),
    );
  }

  update(stream) {
    const { tag, tag_name: tagName, up, utc } = stream;
    // Conditions stay open during an outage, but whether they still hold is unknown.
    const conditions = up ? stream.open_conditions : [];
    const { label, severity } = getDisplayState(stream);
    Object.assign(this.node.dataset, { severity, state: label });
    renderIfChanged(this.#chips, [label, conditions], () => [
      createElement(`span.chip.state.${severity}`, {}, label),
      ...conditions.map((start) =>
        createElement(`span.chip.${isFault(start.condition) ? "bad" : "info"}`, {}, formatCondition(start)),
      ),
    ]);
    const messages = !up && severity === "bad" ? [stream.reason, utc && `Last frame: ${formatLocalTime(utc)}`] : [];
    renderIfChanged(this.#overlay, messages, () =>
      messages.map((message) => message && createElement("span", {}, message)),
    );
    renderIfChanged(this.#tag, [tag, tagName], () =>
      tag ? [createSwatch(getTagColor(tag)), createName(tagName ?? tag)] : [],
    );
    this.#time.textContent =
      stream.live && utc ? new Date(utc * 1000).toLocaleTimeString() : formatClockTime(stream.time);
    this.time = stream.time;
    if (stream.picture && this.#snapshotTime !== stream.time && this.#isInView()) {
      pendingTiles.add(this);
      loadPendingSnapshots();
    }
  }

  #isInView() {
    const { top, bottom } = this.node.getBoundingClientRect();
    return !document.hidden && bottom > -200 && top < innerHeight + 200;
  }

  async loadSnapshot() {
    const time = this.time;
    try {
      const bitmap = await createImageBitmap(
        await (await sendRequest(`${getStreamPath(this.name)}/picture.jpg`, { priority: "low" })).blob(),
      );
      Object.assign(this.#canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
      this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
      this.#snapshotTime = time;
    } catch {
      // Hide the stale snapshot. The next update retries.
      this.#canvas.hidden = true;
      this.#snapshotTime = null;
    }
  }
}
