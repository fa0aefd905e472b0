// Loads a stream's history from the journal, and polls for what is new. It holds no connection open, because a
// browser's windows share six connections per host.
import { getJson, getStreamPath } from "streamseg/api.js";
import { StreamHistory } from "streamseg/history.js";

const INITIAL_PAGE_SIZE = 5000;
const POLL_PAGE_SIZE = 20;
const OLDER_PAGE_SIZE = 50_000;
const PAGE_TIMEOUT_MILLISECONDS = 30_000;
const MAX_EVENT_COUNT = 500_000;

export class StreamLoader {
  history = new StreamHistory();
  #events = [];
  #snapshots = [];
  #lastSeq = new Map();
  #olderCursor = null;
  #newerCursor = null;

  constructor(name, journalId) {
    Object.assign(this, { name, journalId, path: getStreamPath(name) });
  }

  get isLoaded() {
    return this.#newerCursor !== null;
  }

  get hasOlder() {
    return this.#olderCursor !== null && !this.history.hasDiscardedRun;
  }

  async loadNewer() {
    if (!this.isLoaded || this.#events.length > MAX_EVENT_COUNT) await this.#loadInitialPage();
    else await this.#loadNewEvents();
    const after = this.#snapshots.at(-1)?.frame ?? -1;
    const { snapshots } = await getJson(`${this.path}/snapshots?after=${after}`);
    this.#snapshots = this.#snapshots.concat(snapshots);
    this.#addSnapshots(snapshots);
  }

  async loadOlder() {
    const before = this.#olderCursor;
    const page = await this.#fetchPage({ before, limit: OLDER_PAGE_SIZE });
    if (before === this.#olderCursor) this.#rebuild([...page.events, ...this.#events], page.before);
  }

  /** Load older pages until the history includes `utc`, as far as the journal and the memory limit allow. */
  async loadBackTo(utc) {
    const isBelowEventLimit = () => this.#events.length + OLDER_PAGE_SIZE < MAX_EVENT_COUNT;
    while (this.hasOlder && isBelowEventLimit() && this.#events.find((event) => event.utc)?.utc > utc)
      await this.loadOlder();
  }

  #fetchPage(range) {
    return getJson(`${this.path}/events?${new URLSearchParams(range)}`, PAGE_TIMEOUT_MILLISECONDS);
  }

  async #loadInitialPage() {
    const page = await this.#fetchPage({ limit: INITIAL_PAGE_SIZE });
    // A version 1 journal has no events for its names.
    const query = new URLSearchParams({ stream: this.name, top: 1 });
    const { tags } = await getJson(`api/tags?${query}`).catch(() => ({ tags: [] }));
    this.#rebuild([...page.events, ...tags.map(({ id, name }) => ({ type: "tag.name", tag: id, name }))], page.before);
    this.#newerCursor = page.after;
  }

  async #loadNewEvents() {
    const after = this.#newerCursor;
    const newestPage = await this.#fetchPage({ after, limit: POLL_PAGE_SIZE });
    let { events, before } = newestPage;
    while (before !== null) {
      if (events.length > MAX_EVENT_COUNT) return this.#loadInitialPage();
      const page = await this.#fetchPage({ after, before, limit: INITIAL_PAGE_SIZE });
      [events, before] = [page.events.concat(events), page.before];
    }
    for (const event of events) this.#addEvent(event);
    this.#newerCursor = newestPage.after;
  }

  #rebuild(events, olderCursor) {
    const { now } = this.history;
    [this.history, this.#events, this.#lastSeq, this.#olderCursor] = [new StreamHistory(), [], new Map(), olderCursor];
    for (const event of events) this.#addEvent(event);
    this.#addSnapshots(this.#snapshots);
    this.history.now = now;
  }

  #addSnapshots(snapshots) {
    for (const { frame, time } of snapshots) {
      this.history.addSnapshot({ start: time, url: `${this.path}/snapshots/${frame}.jpg?${this.journalId}` });
    }
  }

  #addEvent(event) {
    if (event.type === "gap") return; // replaces a damaged row, and has no time
    if (event.seq <= this.#lastSeq.get(event.epoch)) return;
    this.#lastSeq.set(event.epoch, event.seq);
    this.#events.push(event);
    this.history.applyEvent(event);
    if (event.type === "condition.start" && event.snapshot) {
      this.history.addSnapshot({ start: event.time, url: event.snapshot.replace(/^\//, "") });
    }
  }
}
