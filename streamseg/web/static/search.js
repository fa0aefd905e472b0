// The search view: shots and incidents that match a text, or shots like a stored one.
import { describeError, getJson, getStreamPath } from "streamseg/api.js";
import { createElement, createName, renderIfChanged } from "streamseg/dom.js";
import { formatCondition, formatCount } from "streamseg/format.js";
import {
  createPreview,
  createShotTime,
  createSimilarLink,
  formatShotTitle,
  getShotThumbnailPath,
  getTimelineHash,
} from "streamseg/shots.js";
import { createTagTitle, getTagHash, getTagKind } from "streamseg/tag_parts.js";

const RESULT_COUNT = 48;
const TIMEOUT_MILLISECONDS = 120_000; // the first search by text may load the model

function createResultCard(result) {
  const { stream, shot, incident, tag, name, label } = result;
  const href = incident
    ? `#/incident/${encodeURIComponent(stream)}/${encodeURIComponent(incident)}`
    : getTimelineHash(stream, result.utc);
  const preview = createPreview(stream, result.thumbnail ?? result.snapshot);
  const title = incident ? formatCondition(result) : formatShotTitle(result);
  const tagLink =
    tag && createElement("a", { href: getTagHash(stream, tag) }, createTagTitle(getTagKind(tag), { id: tag, name }));
  return createElement(
    "div.card",
    { "data-shot": shot ?? "" },
    createElement("a.card-link", { href }, preview, createName(stream), createElement("span", {}, title)),
    createShotTime(result),
    createElement("span.quiet", {}, [label, `distance ${result.distance.toFixed(2)}`].filter(Boolean).join(" · ")),
    !incident && createElement("div.actions", {}, tagLink, createSimilarLink(stream, shot)),
  );
}

export class SearchView {
  #streams = createElement("select", { "aria-label": "Stream" });
  #message = createElement("p.quiet", { role: "status" });
  #results = createElement("div.cards.results");

  constructor(_, parameters) {
    const [text, stream, shot] = ["text", "stream", "shot"].map((key) => parameters.get(key) ?? "");
    const isByExample = Boolean(stream && shot);
    this.streamFilter = isByExample ? "" : stream;
    const input = createElement("input", {
      type: "search",
      required: true,
      placeholder: "Describe a shot or an incident",
      "aria-label": "Search text",
      value: text,
    });
    const onsubmit = (event) => {
      event.preventDefault();
      const query = new URLSearchParams({ text: input.value });
      if (this.#streams.value) query.set("stream", this.#streams.value);
      // An equal hash causes no navigation, so a retry is run here.
      if (location.hash === `#/search?${query}`) this.#runSearch("api/search", query);
      else location.hash = `#/search?${query}`;
    };
    const form = createElement(
      "form.toolbar",
      { onsubmit },
      input,
      this.#streams,
      createElement("button", {}, "Search"),
    );
    const example =
      isByExample &&
      createElement(
        "div.example",
        {},
        createPreview(stream, getShotThumbnailPath(stream, encodeURIComponent(shot))),
        createElement("h3", {}, `Shots like shot ${shot} of `, createName(stream)),
      );
    this.node = createElement("div.tags", {}, form, example, this.#message, this.#results);
    if (isByExample) this.#runSearch(`${getStreamPath(stream)}/shots/${encodeURIComponent(shot)}/similar`, {});
    else if (text) this.#runSearch("api/search", stream ? { text, stream } : { text });
    else this.#message.textContent = "Search by text, or choose Similar on any shot.";
  }

  update({ streams }) {
    const names = streams.map(({ name }) => name);
    const selectedName = this.#streams.length ? this.#streams.value : this.streamFilter;
    renderIfChanged(this.#streams, names, () => [
      new Option("All streams", ""),
      ...names.map((name) => new Option(name, name, false, name === selectedName)),
    ]);
  }

  async #runSearch(path, query) {
    this.#message.className = "quiet";
    this.#message.textContent = "Searching…";
    try {
      const url = `${path}?limit=${RESULT_COUNT}&${new URLSearchParams(query)}`;
      const { results } = await getJson(url, TIMEOUT_MILLISECONDS);
      this.#results.replaceChildren(...results.map(createResultCard));
      this.#message.textContent = results.length
        ? `${formatCount(results.length, "result")}, nearest first.`
        : "No results.";
    } catch (error) {
      this.#message.className = "error";
      this.#message.textContent = `Search failed: ${describeError(error)}`;
    }
  }
}
