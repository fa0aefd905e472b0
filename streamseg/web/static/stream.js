// The view of one stream: its timeline, its current state, and links to its other views.
import { describeError, getStreamPath } from "streamseg/api.js";
import { createButton, createElement } from "streamseg/dom.js";
import { formatLocalTime } from "streamseg/format.js";
import { Inspector } from "streamseg/inspector.js";
import { StreamLoader } from "streamseg/stream_loader.js";
import { Tile } from "streamseg/tile.js";

const [MIN_INITIAL_VIEW_SECONDS, MAX_INITIAL_VIEW_SECONDS] = [180, 3600];
const INITIAL_VIEW_SHOT_COUNT = 10;

const createLink = (text, href) => createElement("a", { href }, text);

export class StreamView {
  #loader = null;
  #stream = null;
  #isLoading = false;
  #isViewInitialized = false;
  #linkedUtc;
  #message = createElement("p.error", { role: "status" });
  #timeError = createElement("span.error", { role: "status" });
  #timeInput = createElement("input", { type: "datetime-local", step: 1, required: true, "aria-label": "Go to time" });
  #timeForm = createElement(
    "form.go-to-time",
    { hidden: true },
    this.#timeInput,
    createElement("button", {}, "Go"),
    this.#timeError,
  );
  #olderButton = createButton("Load older", () => this.#runLoad(() => this.#loader.loadOlder()), { hidden: true });

  constructor([name], parameters) {
    this.name = name;
    this.#linkedUtc = Number(parameters.get("time"));
    const [segment, query] = [encodeURIComponent(name), new URLSearchParams({ stream: name })];
    this.inspector = new Inspector(
      ({ id, end }) => (end === null ? null : `${getStreamPath(name)}/shots/${id}.jpg?${this.#loader.journalId}`),
      (shot, instant) => [
        instant?.incidentId && createLink("Open incident", `#/incident/${segment}/${instant.incidentId}`),
        shot.end !== null && createLink("Shots like this one", `#/search?${query}&shot=${shot.id}`),
      ],
    );
    this.tile = new Tile(name, "div");
    this.inspector.panels.append(createElement("section", {}, createElement("h2", {}, "Now"), this.tile.node));
    this.inspector.timeline.range.before(this.#olderButton, this.#timeForm);
    this.#timeForm.onsubmit = (event) => {
      event.preventDefault();
      this.#runLoad(() => this.#goToTime(new Date(this.#timeInput.value) / 1000));
    };
    const links = createElement(
      "span.links",
      {},
      createLink("Incidents", `#/incidents?${query}`),
      createLink("Zones", `#/zones/${segment}`),
      createLink("Tags", `#/tags/${segment}`),
    );
    this.node = createElement(
      "article",
      {},
      createElement("div.heading", {}, createElement("h1", {}, name), this.inspector.summary, links),
      this.#message,
      this.inspector.node,
    );
  }

  async update({ journal, streams }) {
    this.#stream = streams.find(({ name }) => name === this.name);
    this.inspector.node.hidden = !this.#stream;
    if (!this.#stream) this.#message.textContent = "The service has no stream of this name.";
    if (!this.#stream || document.hidden) return;
    this.tile.update(this.#stream);
    if (this.#isLoading) return;
    if (this.#loader?.journalId !== journal) this.#loader = new StreamLoader(this.name, journal);
    this.#isLoading = true;
    await this.#runLoad(async () => {
      await this.#loader.loadNewer();
      if (!this.#isViewInitialized) await this.#initializeView();
    });
    this.#isLoading = false;
  }

  async #runLoad(load) {
    try {
      await load();
      this.#message.textContent = "";
    } catch (error) {
      this.#message.textContent = `The history could not be read: ${describeError(error)}.`;
    }
    this.#render();
  }

  /** A stream with long shots starts with a longer range. */
  async #initializeView() {
    this.#render();
    const { shots, endTime } = this.#loader.history;
    const seconds = endTime - (shots.at(-INITIAL_VIEW_SHOT_COUNT)?.start ?? -Infinity);
    this.inspector.timeline.setView(
      Math.min(Math.max(seconds, MIN_INITIAL_VIEW_SECONDS), MAX_INITIAL_VIEW_SECONDS),
      null,
    );
    if (this.#linkedUtc) await this.#goToTime(this.#linkedUtc);
    this.#isViewInitialized = true;
  }

  async #goToTime(utc) {
    await this.#loader.loadBackTo(utc);
    this.#render();
    const { history } = this.#loader;
    if (!history.hasClock) return;
    const time = history.convertFromUtc(utc);
    const isInRange = time >= history.start - 1 && time <= history.endTime + 1;
    const [first, last] = [history.start, history.endTime].map((end) => formatLocalTime(history.convertToUtc(end)));
    this.#timeError.textContent = isInRange ? "" : `The history is from ${first} to ${last}.`;
    if (isInRange) this.inspector.timeline.goToTime(Math.max(time, history.start));
  }

  #render() {
    if (!this.#stream) return;
    const [{ history, hasOlder }, { up, finished, time }] = [this.#loader, this.#stream];
    history.now = !up && !finished && history.hasClock ? history.convertFromUtc(Date.now() / 1000) : time;
    this.#olderButton.hidden = !hasOlder;
    this.#timeForm.hidden = !history.hasClock;
    this.inspector.render(history);
  }
}
