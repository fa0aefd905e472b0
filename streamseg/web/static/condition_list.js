// The list of a stream's conditions and outages. An update keeps its rows, its length and the keyboard focus.
import { createButton, createElement, reconcileChildren, renderIfChanged } from "streamseg/dom.js";
import { formatClockTime, formatCondition, formatDuration, formatLocalTime } from "streamseg/format.js";
import { getSpanSeverity } from "streamseg/history.js";

const INITIAL_ROW_COUNT = 8;
const PAGE_ROW_COUNT = 32;

function formatLength({ start, end, utc, endUtc, isInterrupted }) {
  if (end === null) return "active";
  // An outage is measured on the wall clock: buffered video can put `time` ahead of it.
  return `${isInterrupted ? "at least " : ""}${formatDuration(utc && endUtc ? endUtc - utc : end - start)}`;
}

export class ConditionList {
  node = createElement("div.conditions");
  #spans = [];
  #rows = new Map();
  /** The start time of the oldest span that "Show more" has added. */
  #expandedStart = Infinity;
  #placeholder = createElement("p.quiet", {}, "None.");
  #moreButton = createButton("", () => this.#showMore(), { className: "more" });

  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  render(history) {
    this.#spans = [...history.conditions.values()].flat().sort((a, b) => b.start - a.start);
    this.#renderRows();
  }

  #showMore() {
    const rowCount = this.#rows.size;
    this.#expandedStart = this.#spans.slice(0, rowCount + PAGE_ROW_COUNT).at(-1).start;
    this.#renderRows();
    this.node.children[rowCount].focus();
  }

  #renderRows() {
    const focusedRow = this.#rows.values().find((row) => row === document.activeElement);
    const oldestStart = Math.min(this.#expandedStart, focusedRow?.span.start ?? Infinity);
    const visible = this.#spans.filter(({ start }, index) => index < INITIAL_ROW_COUNT || start >= oldestStart);
    this.#rows = new Map(visible.map((span) => this.#renderRow(span)));
    const hiddenCount = this.#spans.length - visible.length;
    this.#moreButton.textContent = `Show more (${hiddenCount})`;
    const footer = hiddenCount ? [this.#moreButton] : visible.length ? [] : [this.#placeholder];
    reconcileChildren(this.node, [...this.#rows.values(), ...footer]);
  }

  #renderRow(span) {
    const key = JSON.stringify([span.kind, span.condition, span.zone, span.start]);
    const row = this.#rows.get(key) ?? createElement("button.condition", { onclick: () => this.onSelect(row.span) });
    row.span = span;
    renderIfChanged(row, span, () => [
      createElement(`span.chip.${getSpanSeverity(span)}`, {}, formatCondition(span)),
      createElement("span", {}, span.utc ? formatLocalTime(span.utc) : formatClockTime(span.start, 1)),
      createElement("span", {}, formatLength(span)),
      span.reason && createElement("span.quiet", {}, span.reason),
    ]);
    return [key, row];
  }
}
