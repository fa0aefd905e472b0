// One tag or text label: its name, the tags that are merged into it, and its shots.
import { describeError } from "streamseg/api.js";
import { createButton, createElement, createName, renderIfChanged } from "streamseg/dom.js";
import { createPreview, createSimilarLink, ShotList } from "streamseg/shots.js";
import { openMergeDialog, openMoveDialog } from "streamseg/tag_dialogs.js";
import {
  createTagTitle,
  EditStatus,
  formatTotals,
  getGalleryHash,
  getTagHash,
  getTags,
  hasShots,
  isEditable,
  NameEditor,
  postTagEdit,
} from "streamseg/tag_parts.js";

const SHOT_PAGE_SIZE = 48;

export class TagDetails {
  #tag;
  #nameEditor;
  #requestCount = 0;
  #title = createElement("h1");
  #totals = createElement("span.quiet", { role: "status" });
  #controls = createElement("div.toolbar");
  #merges = createElement("div.toolbar");
  #status = new EditStatus();
  #shots = createElement("div");

  constructor(stream, id, kind) {
    Object.assign(this, { stream, id, kind });
    const href = `${getGalleryHash(stream)}?kind=${kind}`;
    const galleryLink = createElement("a.tag-title", { href }, "All tags of", createName(stream));
    const heading = createElement("div.heading", {}, this.#title, this.#totals, galleryLink);
    this.node = createElement("div.tags", {}, heading, this.#controls, this.#merges, this.#status.node, this.#shots);
    this.refresh();
  }

  async refresh() {
    const { stream, id, kind } = this;
    const requestNumber = ++this.#requestCount;
    const { tags, error } = await getTags(stream, { kind, id }).catch((error) => ({ error }));
    if (requestNumber !== this.#requestCount) return;
    const tag = (this.#tag = tags?.[0] ?? this.#tag);
    const failure = error ? `Not loaded: ${describeError(error)}` : !tags.length && `There is no tag ${id}.`;
    const totals = failure || formatTotals(kind, tag);
    renderIfChanged(this.#totals, totals, () => [totals]);
    this.#controls.hidden = !error && !tags.length;
    if (failure) return;
    renderIfChanged(this.#title, [tag.id, tag.name], () => [createTagTitle(kind, tag)]);
    renderIfChanged(this.#controls, tag.id, () => this.#createControls(tag));
    this.#nameEditor?.update(tag.name);
    renderIfChanged(this.#merges, tag.merged, () => tag.merged.map((id) => this.#createUnmergeButton(id)));
    renderIfChanged(this.#shots, [tag.id, tag.merged], () => [this.#createShots(tag)]);
  }

  #createControls({ id }) {
    if (this.kind === "codebook") return [createElement("p.quiet", {}, "Edit it with streamseg tags --codebook.")];
    if (!isEditable(this.kind)) return [];
    this.#nameEditor = new NameEditor(this.stream, id, () => this.refresh());
    const openDialog = () => openMergeDialog(this.node, this.stream, this.#tag, () => this.refresh());
    return [this.#nameEditor.node, createButton("Merge…", openDialog)];
  }

  #createUnmergeButton(id) {
    return createButton(`Unmerge ${id}`, async ({ detail }) => {
      const sendEdit = () => postTagEdit(this.stream, id, { unmerge: true });
      if (detail <= 1 && (await this.#status.submit(sendEdit, "Not unmerged"))) this.refresh();
    });
  }

  #createShots({ id, thumbnail }) {
    const { stream, kind } = this;
    if (!hasShots(kind, id)) return createElement("div.cards", {}, createPreview(stream, thumbnail));
    const createActions = ({ shot }, card) => {
      const onMove = (target) => {
        const link = createElement("a", { href: getTagHash(stream, target.id) }, `Moved to ${target.id}`);
        card.classList.add("moved");
        card.querySelector(".actions").replaceChildren(link);
        this.refresh();
      };
      const moveButton = createButton("Move…", () => openMoveDialog(this.node, stream, shot, id, onMove));
      return [kind !== "text" && moveButton, createSimilarLink(stream, shot)];
    };
    return new ShotList(stream, kind === "text" ? { label: id } : { tag: id }, SHOT_PAGE_SIZE, createActions).node;
  }
}
