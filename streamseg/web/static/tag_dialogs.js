// The dialogs that merge two tags, and that move a shot to another tag.
import { getStreamPath, postJson } from "streamseg/api.js";
import { createButton, createElement, renderIfChanged } from "streamseg/dom.js";
import { createPreview, getShotThumbnailPath, ShotList } from "streamseg/shots.js";
import { TagGrid } from "streamseg/tag_grid.js";
import {
  createTagTitle,
  EditStatus,
  formatTagLabel,
  formatTotals,
  getTagKind,
  hasShots,
  postTagEdit,
} from "streamseg/tag_parts.js";

const COMPARED_SHOT_COUNT = 6;

/** A modal dialog. Only its body scrolls, so the buttons and the error are always on screen. */
class EditDialog {
  status = new EditStatus();
  #title = createElement("h3");
  #body = createElement("div.dialog-body");
  #note = createElement("p.outcome");
  #buttons = createElement("div.actions");

  constructor(parent) {
    const footer = createElement("footer", {}, this.#note, this.status.node, this.#buttons);
    this.node = createElement("dialog.tag-dialog", {}, this.#title, this.#body, footer);
    this.node.onclose = () => this.node.remove();
    // The second click of a double click would activate a control of the next step.
    this.node.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
    parent.append(this.node);
    this.node.showModal();
  }

  showStep({ title, body, note = "", buttons = [], closeText = "Cancel" }) {
    const closeButton = createButton(closeText, () => this.node.close());
    this.node.ariaLabel = this.#title.textContent = title;
    this.#note.textContent = note;
    this.status.show("");
    this.#body.replaceChildren(body);
    this.#buttons.replaceChildren(...buttons, closeButton);
    closeButton.focus();
  }
}

function createTagPicker(stream, kind, excludedId, onSelect) {
  const createCard = () => {
    const node = createElement("button.card", { type: "button" });
    const update = (tag) => {
      node.dataset.tag = tag.id;
      node.onclick = () => onSelect(tag);
      renderIfChanged(node, tag, () => [
        createPreview(stream, tag.thumbnail),
        createTagTitle(kind, tag),
        createElement("span.quiet", {}, formatTotals(kind, tag)),
      ]);
    };
    return { node, update };
  };
  return new TagGrid(stream, { kind, fold: false }, { createCard, excludedId }).node;
}

/** Follows `TagStore.merge`: only an unnamed target inherits the name. */
function describeMergedName(source, target) {
  const name = target.name ?? source.name;
  const replacement = source.name && source.name !== name ? ` It replaces “${source.name}”.` : "";
  return name ? `The name “${name}” survives.${replacement}` : "Neither tag has a name.";
}

export function openMergeDialog(parent, stream, tag, onEdit) {
  const kind = getTagKind(tag.id);
  const dialog = new EditDialog(parent);
  const createColumn = (role, tag) =>
    createElement(
      "section",
      { "data-tag": tag.id },
      createElement("h2", {}, role),
      createTagTitle(kind, tag),
      createElement("p.quiet", {}, formatTotals(kind, tag)),
      hasShots(kind, tag.id)
        ? new ShotList(stream, { tag: tag.id }, COMPARED_SHOT_COUNT).node
        : createPreview(stream, tag.thumbnail),
    );

  function showComparison(source, target) {
    const body = createElement("div.comparison", {}, createColumn("Merged away", source), createColumn("Kept", target));
    const note = describeMergedName(source, target);
    const submitEdit = async (edit, failurePrefix, showNextStep) => {
      if (!(await dialog.status.submit(() => postTagEdit(stream, source.id, edit), failurePrefix))) return;
      showNextStep();
      onEdit();
    };
    const undoMerge = () => submitEdit({ unmerge: true }, "Not undone", () => showComparison(source, target));
    const showResult = () => {
      const buttons = [createButton("Undo", undoMerge)];
      dialog.showStep({ title: `Merged ${source.id} into ${target.id}`, body, note, buttons, closeText: "Done" });
    };
    const mergeTags = () => submitEdit({ into: target.id }, "Not merged", showResult);
    const buttons = [
      createButton("Merge", mergeTags, { className: "confirm" }),
      createButton("Swap", () => showComparison(target, source)),
    ];
    dialog.showStep({ title: `Merge ${source.id} into ${target.id}?`, body, note, buttons });
  }

  const body = createTagPicker(stream, kind, tag.id, (target) => showComparison(tag, target));
  dialog.showStep({ title: `Merge ${formatTagLabel(tag)} into…`, body });
}

/** `onMove` receives the shot's new tag. */
export function openMoveDialog(parent, stream, shot, tagId, onMove) {
  const dialog = new EditDialog(parent);
  const moveShot = async (target) => {
    let id;
    const sendEdit = async () => {
      const response = await postJson(`${getStreamPath(stream)}/shots/${shot}`, { tag: target?.id ?? null });
      id = (await response.json()).tag;
    };
    if (!(await dialog.status.submit(sendEdit, "Not moved"))) return;
    const body = createElement("div.comparison", {}, createPreview(stream, getShotThumbnailPath(stream, shot)));
    const title = `Moved shot ${shot} to ${formatTagLabel(target ?? { id })}`;
    dialog.showStep({ title, body, note: "Later shots like it get that tag too.", closeText: "Done" });
    onMove(target ?? { id });
  };
  dialog.showStep({
    title: `Move shot ${shot} to…`,
    body: createTagPicker(stream, "shot", tagId, moveShot),
    buttons: [createButton("New tag", () => moveShot(null))],
  });
}
