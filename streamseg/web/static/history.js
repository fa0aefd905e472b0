// One stream's events, converted to time spans for the timeline. A span's `end` is null while it is open.
import { isFault } from "streamseg/format.js";

const CLOCK_TOLERANCE_SECONDS = 1;
const FIRST_SNAPSHOT_SECONDS = 5;
const RERUN_TOLERANCE_SECONDS = 0.1;
// A symbol cannot collide with a plugin's condition, whose name may be any string.
const OUTAGE = Symbol("outage");
const DOWNTIME = Symbol("service down");
const LOSS = Symbol("video lost");
const SPAN_KINDS = new Map([
  [OUTAGE, "outage"],
  [DOWNTIME, "downtime"],
  [LOSS, "loss"],
]);
const MIN_DOWNTIME_SECONDS = 1; // a reload also restarts a stream

const getConditionKey = ({ condition, zone }) => JSON.stringify([condition, zone ?? null]);

/** A CSS class. The service's own downtime is not a fault of the stream. */
export const getSpanSeverity = ({ kind, condition }) =>
  kind === "downtime" ? "idle" : isFault(condition) ? "bad" : "info";

/** The index of the last span that starts at or before `time`, or 0. */
export function findSpanIndex(spans, time) {
  let [low, high] = [0, spans.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (spans[middle].start <= time) low = middle;
    else high = middle - 1;
  }
  return low;
}

export class StreamHistory {
  /** Whether an earlier run over the same file was dropped. */
  hasDiscardedRun = false;
  names = new Map();
  #mergeTargets = new Map();
  #deletedTags = new Set();
  /** The previous run's stream.end, and the outage that was open at that time. */
  #previousRun = null;

  constructor(events = []) {
    this.#clear();
    for (const event of events) this.applyEvent(event);
  }

  #clear() {
    this.shots = [];
    this.segments = [];
    this.shotsById = new Map();
    /** Spans by condition and zone; the keys OUTAGE, DOWNTIME and LOSS are not conditions. */
    this.conditions = new Map();
    /** Stored images `{start, url}`, in time order. */
    this.snapshots = [];
    /** `{start, offset}`: from the stream time `start` on, Unix time is the stream time plus `offset`. */
    this.clockOffsets = [];
    this.format = this.start = this.#previousRun = null;
    this.end = this.now = 0;
  }

  /** The end of the timeline: `now` can be later than the newest event. */
  get endTime() {
    return Math.max(this.end, this.now);
  }

  get aspect() {
    return this.format ? (this.format.aspect ?? this.format.width / this.format.height) : 16 / 9;
  }

  get hasClock() {
    return this.clockOffsets.length > 0;
  }

  convertToUtc(time) {
    return time + this.clockOffsets[findSpanIndex(this.clockOffsets, time)].offset;
  }

  convertFromUtc(utc) {
    return (
      utc - (this.clockOffsets.findLast(({ start, offset }) => start + offset <= utc) ?? this.clockOffsets[0]).offset
    );
  }

  /** The shot that includes `time`, if there was video then. */
  findShot(time) {
    const shot = this.shots[findSpanIndex(this.shots, time)];
    return shot?.start <= time && time < (shot.end ?? Infinity) ? shot : undefined;
  }

  /** The snapshot that shows the start of `shot`, which has no thumbnail while it is open. */
  findFirstSnapshot({ start }) {
    const snapshot = this.snapshots[findSpanIndex(this.snapshots, start + FIRST_SNAPSHOT_SECONDS)];
    return snapshot?.start >= start && snapshot.start <= start + FIRST_SNAPSHOT_SECONDS ? snapshot : undefined;
  }

  addSnapshot(snapshot) {
    const index = findSpanIndex(this.snapshots, snapshot.start);
    this.snapshots.splice(this.snapshots[index]?.start <= snapshot.start ? index + 1 : index, 0, snapshot);
  }

  /** The id that a tag or label has after all merges, or null if it is deleted. */
  resolveTag(id) {
    while (this.#mergeTargets.has(id)) id = this.#mergeTargets.get(id);
    return this.#deletedTags.has(id) ? null : id;
  }

  getTagLabel(id) {
    const tag = this.resolveTag(id);
    return this.names.get(tag) || tag || "untagged";
  }

  applyEvent(event) {
    const { type, time } = event;
    if (type.startsWith("tag.")) return this.#applyTagEvent(event);
    if (type === "stream.up" && time < this.end - RERUN_TOLERANCE_SECONDS) {
      this.#clear();
      this.hasDiscardedRun = true;
    }
    this.start = Math.min(this.start ?? time, event.start_time ?? time);
    if (event.utc && time >= this.end) this.#addClockOffset(time, event.utc - time);
    this.end = Math.max(this.end, time);
    if (type === "stream.up" || type === "stream.down") this.#applyRestart(event);
    if (type.startsWith("shot.")) this.#applyShotEvent(event);
    else if (type === "window.segments") for (const segment of event.segments) this.#addSegment(segment);
    else if (type === "condition.start") this.#openSpan(getConditionKey(event), event);
    else if (type === "condition.end") this.#applyConditionEnd(event);
    else if (type === "stream.down") this.#openSpan(OUTAGE, event);
    else if (type === "stream.end") this.#applyStreamEnd(event);
    else if (type === "stream.loss") this.#addSpanBefore(LOSS, event, event.duration);
    else if (type === "stream.up") {
      this.format = event;
      this.#closeSpan(OUTAGE, time, event.utc);
    }
  }

  #addClockOffset(start, offset) {
    const isKnown = Math.abs(offset - this.clockOffsets.at(-1)?.offset) < CLOCK_TOLERANCE_SECONDS;
    if (!isKnown) this.clockOffsets.push({ start, offset });
  }

  #applyConditionEnd({ condition, zone, time, reason, interrupted }) {
    const key = getConditionKey({ condition, zone });
    // Its condition.start may precede the loaded events.
    if (!this.conditions.has(key)) this.#openSpan(key, { condition, zone, time: this.start });
    const span = this.conditions.get(key).at(-1);
    if (span.end === null && (interrupted || reason === "interrupted" || (reason === "stream_end" && this.hasClock))) {
      Object.assign(span, { isInterrupted: true, reason: "interrupted" });
    }
    this.#closeSpan(key, time);
  }

  #applyStreamEnd(event) {
    const outage = this.conditions.get(OUTAGE)?.at(-1);
    this.#previousRun = { end: event, outage: outage?.end === null ? outage : null };
    this.#closeSpan(OUTAGE, event.time, event.utc);
  }

  /** An outage continues across a restart if the camera is still down, or if a crash left its end unknown. */
  #applyRestart({ type, downtime }) {
    if (!this.#previousRun) return;
    const { end, outage } = this.#previousRun;
    this.#previousRun = null;
    if (outage && (type === "stream.down" || end.reason === "failed")) outage.end = null;
    if (downtime >= MIN_DOWNTIME_SECONDS) {
      this.#openSpan(DOWNTIME, { time: end.time, utc: end.utc, reason: end.detail });
      this.#closeSpan(DOWNTIME, end.time + downtime);
    }
  }

  #addSpanBefore(condition, { time, utc }, duration) {
    this.#openSpan(condition, { time: time - duration, utc: utc && utc - duration });
    this.#closeSpan(condition, time);
  }

  #applyShotEvent(event) {
    let shot = this.shotsById.get(event.shot);
    if (!shot) {
      // Its shot.start may precede the loaded events.
      const [start, frame] = [event.start_time ?? event.time, event.start_frame ?? event.frame];
      shot = { id: event.shot, index: this.shots.length, start, frame, end: null, tag: null };
      this.shotsById.set(shot.id, shot);
      this.shots.push(shot);
    }
    if (event.type === "shot.start") {
      Object.assign(shot, { timecode: event.timecode, transition: event.transition, utc: event.utc });
      return;
    }
    shot.tag = event.tag;
    if (event.tag) this.names.set(event.tag, event.name);
    if (event.type === "shot.end") {
      Object.assign(shot, { end: event.time, endFrame: event.frame, endTimecode: event.timecode });
    }
  }

  #addSegment({ start_time: start, end_time: end, label, name }) {
    this.end = Math.max(this.end, end);
    if (!label) return;
    this.names.set(label, name);
    const last = this.segments.at(-1);
    if (last?.tag === label && last.end === start) last.end = end;
    else this.segments.push({ start, end, tag: label });
  }

  #applyTagEvent({ type, tag, into, name, shot, shots = [shot] }) {
    if (type === "tag.name") this.names.set(tag, name);
    else if (type === "tag.delete") this.#deletedTags.add(tag);
    else if (type === "tag.merge") {
      if (!this.#listMergeChain(into).includes(tag)) this.#mergeTargets.set(tag, into);
      this.names.set(into, name);
    } else if (type === "tag.unmerge" || type === "tag.move") {
      if (type === "tag.unmerge") this.#mergeTargets.delete(tag);
      this.names.set(tag, name);
      for (const id of shots) if (this.shotsById.has(id)) this.shotsById.get(id).tag = tag;
    }
  }

  #listMergeChain(id) {
    return this.#mergeTargets.has(id) ? [id, ...this.#listMergeChain(this.#mergeTargets.get(id))] : [id];
  }

  #openSpan(key, { condition, zone, time, utc, reason, epoch, seq }) {
    if (!this.conditions.has(key)) this.conditions.set(key, []);
    const spans = this.conditions.get(key);
    if (spans.at(-1)?.end !== null) {
      spans.push({
        kind: SPAN_KINDS.get(key) ?? "condition",
        incidentId: condition && epoch && `${epoch}-${seq}`,
        condition: condition ?? key.description,
        zone,
        start: time,
        end: null,
        utc,
        reason,
      });
    }
  }

  #closeSpan(key, time, utc) {
    const spans = this.conditions.get(key);
    if (spans?.at(-1).end === null) Object.assign(spans.at(-1), { end: time, endUtc: utc });
  }
}
