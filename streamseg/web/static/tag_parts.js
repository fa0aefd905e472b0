// The requests and elements that the tag views share.
import { describeError, getJson, getStreamPath, postJson } from "streamseg/api.js";
import { createElement, createName, createSwatch } from "streamseg/dom.js";
import { formatCount, formatDuration, getTagColor } from "streamseg/format.js";

const KIND_BY_PREFIX = { t: "shot", a: "activity", s: "scene", c: "codebook", l: "codebook" };

export const getTagKind = (id) => KIND_BY_PREFIX[id[0]] ?? "shot";
export const isEditable = (kind) => !["codebook", "text"].includes(kind);
export const hasShots = (kind, id) => kind === "text" || "tc".includes(id[0]);
export const formatTagLabel = ({ id, name }) => (name ? `“${name}” (${id})` : id);
export const getGalleryHash = (stream) => `#/tags/${encodeURIComponent(stream)}`;

export const getTagHash = (stream, id, kind) =>
  `${getGalleryHash(stream)}/${encodeURIComponent(id)}${kind === "text" ? "?kind=text" : ""}`;

export const getTags = (stream, query) => getJson(`${getStreamPath(stream)}/tags?${new URLSearchParams(query)}`);

export const postTagEdit = (stream, id, edit) =>
  postJson(`${getStreamPath(stream)}/tags/${encodeURIComponent(id)}`, edit);

export function formatTotals(kind, { id, count, air_seconds }) {
  if (id[0] === "l" && kind === "codebook") return "activity";
  const total = formatCount(count, hasShots(kind, id) ? "shot" : "segment");
  return air_seconds ? `${total} · ${formatDuration(air_seconds)}` : total;
}

export const createTagTitle = (kind, { id, name }) =>
  createElement(
    "span.tag-title",
    {},
    kind !== "text" && createSwatch(getTagColor(id)),
    createName(name ?? id),
    name && kind !== "text" && createElement("span.quiet", {}, id),
  );

/** The status line beside a control. It runs one request at a time, and shows its error. */
export class EditStatus {
  #isPending = false;
  node = createElement("p.edit-result", { role: "status" });

  show(text, isError = false) {
    this.node.textContent = text;
    this.node.classList.toggle("error", isError);
    if (isError) this.node.scrollIntoView({ block: "nearest" });
  }

  /** Resolves to whether `sendEdit` was called and succeeded. */
  async submit(sendEdit, failurePrefix) {
    if (this.#isPending) return false;
    this.#isPending = true;
    this.show("");
    const failure = await sendEdit().then(() => null, describeError);
    this.#isPending = false;
    if (failure) this.show(`${failurePrefix}: ${failure}`, true);
    return !failure;
  }
}

/** Enter or a loss of focus saves the name, and Escape discards the input. */
export class NameEditor {
  #savedName = "";
  #status = new EditStatus();

  constructor(stream, id, onSave) {
    const saveName = async () => {
      const name = this.input.value.trim();
      if (name === this.#savedName) return;
      if (!(await this.#status.submit(() => postTagEdit(stream, id, { name }), "Not saved"))) return;
      this.#savedName = name;
      this.#status.show("Saved");
      onSave();
    };
    this.input = createElement("input", {
      placeholder: "Add a name",
      "aria-label": `Name of ${id}`,
      autocomplete: "off",
      onchange: saveName,
      oninput: () => this.#status.show(""),
      onkeydown: ({ key, isComposing }) => {
        if (key === "Enter" && !isComposing) saveName();
        if (key !== "Escape" || isComposing) return;
        this.input.value = this.#savedName;
        this.#status.show("");
      },
    });
    this.node = createElement("div.name-editor", {}, this.input, this.#status.node);
  }

  /** Unsaved input is not overwritten. */
  update(name) {
    const isUnchanged = this.input.value.trim() === this.#savedName;
    if (isUnchanged && this.#savedName !== (name ?? "")) this.input.value = name ?? "";
    this.#savedName = name ?? "";
  }
}
