// The tags route: the gallery of one stream's tags and labels, or one tag.
import { createButton, createElement, renderIfChanged } from "streamseg/dom.js";
import { createPreview } from "streamseg/shots.js";
import { TagDetails } from "streamseg/tag.js";
import { openMergeDialog } from "streamseg/tag_dialogs.js";
import { TagGrid } from "streamseg/tag_grid.js";
import {
  createTagTitle,
  formatTotals,
  getGalleryHash,
  getTagHash,
  getTagKind,
  isEditable,
  NameEditor,
} from "streamseg/tag_parts.js";

const REFRESH_MILLISECONDS = 3000;
const KIND_TITLES = {
  shot: "Shot tags",
  codebook: "Codebook",
  text: "Text labels",
  activity: "Activities",
  scene: "Scenes",
};

class TagGallery {
  #currentHash = location.hash;
  #streams = createElement("select", { "aria-label": "Stream" });
  #kinds = createElement("nav", { "aria-label": "Kinds of tag" });

  constructor(stream, parameters) {
    this.stream = stream;
    this.kind = parameters.get("kind") ?? "shot";
    const query = {
      kind: this.kind,
      sort: parameters.get("sort") ?? "count",
      text: parameters.get("text") ?? "",
      fold: parameters.get("fold") !== "false",
      offset: Number(parameters.get("offset")) || 0,
    };
    const options = { createCard: (tag) => this.#createCard(tag), onLoad: ({ kinds }) => this.#renderKinds(kinds) };
    this.grid = new TagGrid(stream, query, options);
    this.#streams.onchange = () => (location.hash = getGalleryHash(this.#streams.value));
    this.node = createElement("div.tags", {}, createElement("div.toolbar", {}, this.#streams, this.#kinds));
    this.node.append(this.grid.node);
  }

  refresh() {
    this.grid.refresh();
  }

  setStreams(names) {
    renderIfChanged(this.#streams, names, () =>
      [...new Set([...names, this.stream])].map((name) => new Option(name, name, false, name === this.stream)),
    );
  }

  #renderKinds(kinds) {
    const hash = getGalleryHash(this.stream);
    const createLink = ([kind, title]) =>
      (kind === "shot" || kinds.includes(kind)) &&
      createElement("a", { href: `${hash}?kind=${kind}`, ariaCurrent: kind === this.kind ? "page" : null }, title);
    renderIfChanged(this.#kinds, kinds, () => Object.entries(KIND_TITLES).map(createLink));
    // The Back button then restores the search, the order and the page.
    const queryHash = `${hash}?${new URLSearchParams(this.grid.query)}`;
    if (location.hash === this.#currentHash && location.hash !== queryHash) {
      history.replaceState(null, "", queryHash);
      this.#currentHash = location.hash;
    }
  }

  #createCard(tag) {
    const { stream, kind } = this;
    const link = createElement("a.card-link", { href: getTagHash(stream, tag.id, kind) });
    const [preview, title, totals] = ["span", "span", "span.quiet"].map((selector) => createElement(selector));
    link.append(preview, title, totals);
    const node = createElement("div.card", { "data-tag": tag.id }, link);
    const nameEditor = isEditable(kind) ? new NameEditor(stream, tag.id, () => this.refresh()) : null;
    const openDialog = () => openMergeDialog(this.node, stream, tag, () => this.grid.load());
    if (nameEditor) node.append(createElement("div.actions", {}, nameEditor.node, createButton("Merge…", openDialog)));
    const update = (newTag) => {
      tag = newTag;
      renderIfChanged(preview, tag.thumbnail, () => [createPreview(stream, tag.thumbnail)]);
      renderIfChanged(title, tag.name, () => [createTagTitle(kind, tag)]);
      totals.textContent = formatTotals(kind, tag);
      nameEditor?.update(tag.name);
    };
    return { node, update };
  }
}

export class TagsView {
  #content;
  #refreshTime = performance.now();
  node = createElement("div");

  constructor([stream, id], parameters) {
    Object.assign(this, { stream, id, parameters });
  }

  update({ streams }) {
    const { id, parameters } = this;
    const stream = this.stream || streams[0]?.name;
    if (!stream) return this.node.replaceChildren(createElement("p.quiet", {}, "No streams."));
    if (!this.#content) {
      const kind = id && (parameters.get("kind") ?? getTagKind(id));
      this.#content = id ? new TagDetails(stream, id, kind) : new TagGallery(stream, parameters);
      this.node.replaceChildren(this.#content.node);
    } else if (performance.now() - this.#refreshTime > REFRESH_MILLISECONDS && !document.hidden) {
      this.#refreshTime = performance.now();
      this.#content.refresh();
    }
    this.#content.setStreams?.(streams.map(({ name }) => name));
  }
}
