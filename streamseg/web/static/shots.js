// Shot cards, and the paged list of a tag's shots.
import { describeError, getJson, getStreamPath } from "streamseg/api.js";
import { createButton, createElement, createThumbnail } from "streamseg/dom.js";
import { formatClockTime, formatDuration, formatLocalTime } from "streamseg/format.js";

const aspectRequests = new Map();

/** Thumbnails are stored at 128 × 72 whatever the video's size, so `stream.up` supplies the aspect ratio. */
function getAspect(stream) {
  if (!aspectRequests.has(stream)) aspectRequests.set(stream, requestAspect(stream));
  return aspectRequests.get(stream);
}

async function requestAspect(stream) {
  const { events } = await getJson(`${getStreamPath(stream)}/events?type=stream.up&limit=1`).catch(() => ({}));
  if (events?.length) return events[0].aspect ?? events[0].width / events[0].height;
  aspectRequests.delete(stream);
  return 16 / 9;
}

/** An image of `stream` in a 16:9 box. `path` is made relative, as a proxy may serve the page under a prefix. */
export function createPreview(stream, path) {
  const node = createElement("span.preview", {}, createThumbnail(path?.replace(/^\//, "")));
  getAspect(stream).then((aspect) => node.style.setProperty("--aspect", aspect));
  return node;
}

export const getTimelineHash = (stream, utc) => `#/stream/${encodeURIComponent(stream)}${utc ? `?time=${utc}` : ""}`;

export const createSimilarLink = (stream, shot) =>
  createElement("a", { href: `#/search?${new URLSearchParams({ stream, shot })}` }, "Similar");

export const createShotTime = ({ utc, start_time }) =>
  createElement("span.quiet", {}, utc ? formatLocalTime(utc) : formatClockTime(start_time, 1));

export const formatShotTitle = ({ shot, start_time, end_time }) =>
  `Shot ${shot} · ${formatDuration(end_time - start_time)}`;

export const getShotThumbnailPath = (stream, shot) => `${getStreamPath(stream)}/shots/${shot}.jpg`;

/** `filter` is `{tag}` or `{label}`. Without `createActions`, the cards have no links or buttons. */
export class ShotList {
  #before;
  #cards = createElement("div.cards");
  #message = createElement("p.quiet", { role: "status" });
  #moreButton = createButton("Show more", () => this.#loadPage(), { hidden: true });
  node = createElement("div.shot-list", {}, this.#cards, this.#message, this.#moreButton);

  constructor(stream, filter, pageSize, createActions) {
    Object.assign(this, { stream, filter, pageSize, createActions });
    this.#loadPage();
  }

  async #loadPage() {
    if (this.node.ariaBusy) return;
    this.node.ariaBusy = "true";
    const query = new URLSearchParams({ ...this.filter, limit: this.pageSize });
    if (this.#before) query.set("before", this.#before);
    try {
      const { shots, before } = await getJson(`${getStreamPath(this.stream)}/shots?${query}`);
      this.#cards.append(...shots.map((shot) => this.#createCard(shot)));
      this.#before = before;
      this.#moreButton.hidden = before === null;
      this.#message.textContent = this.#cards.children.length ? "" : "No stored shots.";
    } catch (error) {
      this.#moreButton.hidden = false;
      this.#message.textContent = `Shots not loaded: ${describeError(error)}`;
    }
    this.node.ariaBusy = null;
  }

  #createCard(shot) {
    const content = [createPreview(this.stream, getShotThumbnailPath(this.stream, shot.shot)), formatShotTitle(shot)];
    const card = createElement("div.card", { "data-shot": shot.shot });
    if (!this.createActions) card.append(...content);
    else {
      const link = createElement("a.card-link", { href: getTimelineHash(this.stream, shot.utc) }, ...content);
      card.append(link, createShotTime(shot), createElement("div.actions", {}, ...this.createActions(shot, card)));
    }
    return card;
  }
}
