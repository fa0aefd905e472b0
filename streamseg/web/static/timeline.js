// The timeline's viewport and selection, and their pointer and keyboard controls.
import { createButton, createElement } from "streamseg/dom.js";
import { formatClockTime, formatLocalRange } from "streamseg/format.js";
import { findSpanIndex, StreamHistory } from "streamseg/history.js";
import { TimelineRenderer } from "streamseg/renderer.js";

const MIN_VIEW_SECONDS = 1;
const GO_TO_VIEW_SECONDS = 1800;
const DRAG_THRESHOLD_PIXELS = 4;
const HELP = "Select: click, ← → · Pan: drag, Shift+← → · Zoom: Ctrl+wheel, + − · All: 0 · Newest: End";

export class Timeline {
  history = new StreamHistory();
  selectedId = null;
  /** The selected instant within the shot, `{start}`, which may be a condition's span. */
  instant = null;
  /** The viewport's duration (null shows everything) and end time (null follows the newest event). */
  #viewSeconds = null;
  #viewEnd = null;
  #pointers = new Map();
  #dragDistance = 0;
  #isRedrawScheduled = false;

  constructor({ getThumbnailUrl, onSelect }) {
    this.onSelect = onSelect;
    const canvas = createElement("canvas", { tabIndex: 0, role: "application", "aria-label": `Timeline. ${HELP}` });
    this.renderer = new TimelineRenderer(canvas, getThumbnailUrl, () => this.redraw());
    this.range = createElement("span.range");
    this.toolbar = createElement(
      "div.toolbar",
      {},
      createButton("‹", () => this.#moveSelection(-1), { "aria-label": "Previous shot" }),
      createButton("›", () => this.#moveSelection(1), { "aria-label": "Next shot" }),
      createButton("−", () => this.#zoom(2), { "aria-label": "Zoom out" }),
      createButton("+", () => this.#zoom(0.5), { "aria-label": "Zoom in" }),
      createButton("All", () => this.setView(null, null)),
      createButton("Newest", () => this.#followNewest()),
      this.range,
    );
    this.node = createElement("section.timeline", {}, this.toolbar, canvas, createElement("p.help", {}, HELP));
    this.#addListeners(canvas);
    new ResizeObserver(() => this.redraw()).observe(this.toolbar);
  }

  get selected() {
    return this.history.shotsById.get(this.selectedId);
  }

  get #totalSeconds() {
    return Math.max(this.history.endTime - (this.history.start ?? 0), MIN_VIEW_SECONDS);
  }

  get #view() {
    const [first, totalSeconds] = [this.history.start ?? 0, this.#totalSeconds];
    const span = Math.min(this.#viewSeconds ?? totalSeconds, totalSeconds);
    const to = Math.max(Math.min(this.#viewEnd ?? Infinity, first + totalSeconds), first + span);
    return { from: to - span, to, span };
  }

  redraw() {
    if (this.#isRedrawScheduled) return;
    this.#isRedrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isRedrawScheduled = false;
      const { from, to } = this.#view;
      const { history } = this;
      this.range.textContent = history.hasClock
        ? formatLocalRange(history.convertToUtc(from), history.convertToUtc(to))
        : `${formatClockTime(from)} – ${formatClockTime(to)}`;
      this.renderer.render(history, from, to, this.selected, this.instant);
    });
  }

  select(shot) {
    if (!shot) return;
    const { from, to, span } = this.#view;
    const end = shot.end ?? this.history.endTime;
    [this.selectedId, this.instant] = [shot.id, null];
    if (end <= from || shot.start >= to) this.setView(this.#viewSeconds, shot.start + span / 2);
    this.redraw();
    this.onSelect();
  }

  selectInstant(instant) {
    [this.selectedId, this.instant] = [this.history.findShot(instant.start)?.id ?? null, instant];
    this.redraw();
    this.onSelect();
  }

  goToTime(time) {
    const span = Math.min(this.#viewSeconds ?? Infinity, GO_TO_VIEW_SECONDS);
    this.setView(span, time + span / 2);
    this.selectInstant({ start: time });
  }

  /** Zoom to a span, with a margin on both sides. */
  zoomToSpan({ start, end }) {
    const length = (end ?? this.history.endTime) - start;
    const margin = Math.max(length, 10);
    this.setView(length + 2 * margin, start + length + margin);
    this.node.scrollIntoView({ block: "nearest" });
    this.renderer.canvas.focus({ preventScroll: true });
  }

  setView(span, viewEnd) {
    this.#viewSeconds = span;
    this.#viewEnd = viewEnd !== null && viewEnd < this.history.endTime ? viewEnd : null;
    this.redraw();
  }

  #followNewest() {
    this.selectedId = this.instant = null;
    this.setView(this.#viewSeconds, null);
    this.onSelect();
  }

  #moveSelection(direction) {
    const { shots } = this.history;
    const { from, to } = this.#view;
    this.select(
      shots[this.selected ? this.selected.index + direction : findSpanIndex(shots, direction > 0 ? from : to)],
    );
  }

  #pan(fraction) {
    const { to, span } = this.#view;
    this.setView(this.#viewSeconds, to + fraction * span);
  }

  /** `anchor` is the fixed point, as a fraction of the width: by default the selected shot, or the newest end. */
  #zoom(factor, anchor) {
    const { from, to, span } = this.#view;
    const selected = (this.selected?.start - from) / span;
    anchor ??= selected >= 0 && selected <= 1 ? selected : this.#viewEnd === null ? 1 : 0.5;
    const next = Math.max(span * factor, MIN_VIEW_SECONDS);
    if (next >= this.#totalSeconds) this.setView(null, null);
    else this.setView(next, to + (next - span) * (1 - anchor));
  }

  #handleKey(event) {
    const createArrowHandler = (direction) => () =>
      event.shiftKey ? this.#pan(direction / 4) : this.#moveSelection(direction);
    const action = {
      ArrowLeft: createArrowHandler(-1),
      ArrowRight: createArrowHandler(1),
      "+": () => this.#zoom(0.5),
      "=": () => this.#zoom(0.5),
      "-": () => this.#zoom(2),
      0: () => this.setView(null, null),
      Home: () => this.select(this.history.shots[0]),
      End: () => this.#followNewest(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #handleDrag({ pointerId, offsetX: x }, width) {
    const previousX = this.#pointers.get(pointerId);
    if (previousX === undefined) return;
    const otherX = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    this.#pointers.set(pointerId, x);
    this.#dragDistance += Math.abs(x - previousX);
    if (otherX === undefined) this.#pan((previousX - x) / width);
    else this.#zoom((Math.abs(previousX - otherX) + 1) / (Math.abs(x - otherX) + 1), otherX / width);
  }

  #addListeners(canvas) {
    canvas.onkeydown = (event) => this.#handleKey(event);
    canvas.onpointerdown = ({ pointerId, offsetX }) => {
      canvas.setPointerCapture(pointerId);
      this.#pointers.set(pointerId, offsetX);
      this.#dragDistance = 0;
    };
    canvas.onpointermove = (event) => this.#handleDrag(event, canvas.clientWidth);
    canvas.onlostpointercapture = ({ pointerId }) => this.#pointers.delete(pointerId);
    canvas.onclick = ({ offsetX, offsetY }) => {
      if (this.#dragDistance >= DRAG_THRESHOLD_PIXELS) return;
      const [{ from, span }, { shots }] = [this.#view, this.history];
      const cell = this.renderer.findCell(offsetX, offsetY);
      if (cell?.snapshot) this.selectInstant(cell.snapshot);
      else this.select(cell?.shot ?? shots[findSpanIndex(shots, from + (span * offsetX) / canvas.clientWidth)]);
    };
    canvas.addEventListener(
      "wheel",
      (event) => {
        const { deltaX, deltaY, offsetX } = event;
        if (event.ctrlKey || event.metaKey) this.#zoom(2 ** Math.tanh(deltaY / 100), offsetX / canvas.clientWidth);
        else if (Math.abs(deltaX) > Math.abs(deltaY)) this.#pan(deltaX / canvas.clientWidth);
        else return; // the page scrolls
        event.preventDefault();
      },
      { passive: false },
    );
  }
}
