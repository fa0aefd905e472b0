// Draws the visible part of a history on a canvas.
import { layOutFilmStrip } from "streamseg/filmstrip.js";
import { formatClockTime, formatCondition, getTagColor } from "streamseg/format.js";
import { findSpanIndex, getSpanSeverity } from "streamseg/history.js";

const RULER_HEIGHT = 24;
const THUMBNAIL_HEIGHT = 72;
const SHOT_TRACK_HEIGHT = 28;
const TRACK_HEIGHT = 22;
const CAPTION_HEIGHT = 22;
const LABEL_COLOR = "#10141a";
const MUTED_COLOR = "#9aa5b4";
const TRACK_COLOR = "#222933";
const SEVERITY_COLORS = { bad: "#ff7b72", info: "#6cb6ff", idle: MUTED_COLOR };
const HATCH_SPACING = 8;
const TICK_INTERVALS_SECONDS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400,
];
const MIN_TICK_SPACING = 90;
const THUMBNAIL_RETRY_MILLISECONDS = 10_000;
const MAX_CACHED_THUMBNAILS = 400;

/** The local time of day, to the precision of `step` seconds, or the date at midnight. */
function formatTickTime(utc, step) {
  const date = new Date(Math.round(utc * 1000));
  if (step >= 86400 || date.toTimeString().startsWith("00:00:00")) {
    return date.toLocaleDateString([], { month: "short", day: "numeric" });
  }
  const precision = { second: step < 60 ? "2-digit" : undefined, fractionalSecondDigits: step < 1 ? 1 : undefined };
  return date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit", ...precision });
}

export class TimelineRenderer {
  #cells = [];
  #thumbnailCache = new Map();

  /** `getThumbnailUrl(shot)` returns a URL or null; `redraw` is called when a thumbnail has loaded. */
  constructor(canvas, getThumbnailUrl, redraw) {
    Object.assign(this, { canvas, getThumbnailUrl, redraw, context: canvas.getContext("2d") });
  }

  render(history, from, to, selected, instant) {
    const { canvas, context } = this;
    const getTagStyle = (span) => [getTagColor(history.resolveTag(span.tag)), history.getTagLabel(span.tag)];
    const tracks = [...history.conditions.values()]
      .map((spans) => [
        formatCondition(spans[0]),
        spans,
        (span) => [SEVERITY_COLORS[getSpanSeverity(span)], span.reason ?? ""],
      ])
      .sort(([a], [b]) => a.localeCompare(b));
    if (history.segments.length) tracks.unshift(["segments", history.segments, getTagStyle]);
    const height =
      RULER_HEIGHT + THUMBNAIL_HEIGHT + SHOT_TRACK_HEIGHT + tracks.length * (CAPTION_HEIGHT + TRACK_HEIGHT) + 4;
    const width = canvas.clientWidth;
    Object.assign(this, { history, from, to, width, scale: width / (to - from) });
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    if (!width) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    this.#drawRuler(height);
    this.#drawThumbnails();
    this.#drawTrack(history.shots, RULER_HEIGHT + THUMBNAIL_HEIGHT, SHOT_TRACK_HEIGHT, getTagStyle);
    this.#drawVideoGaps();
    for (const [index, [name, spans, getStyle]] of tracks.entries()) {
      const top = RULER_HEIGHT + THUMBNAIL_HEIGHT + SHOT_TRACK_HEIGHT + index * (CAPTION_HEIGHT + TRACK_HEIGHT);
      context.fillStyle = MUTED_COLOR;
      context.fillText(name, 0, top + CAPTION_HEIGHT / 2 + 2);
      this.#drawTrack(spans, top + CAPTION_HEIGHT, TRACK_HEIGHT, getStyle);
    }
    if (selected && selected.start < to && (selected.end ?? to) > from) {
      const [left, right] = this.#getPixelRange(selected);
      context.strokeStyle = "#fff";
      context.lineWidth = 2;
      context.strokeRect(left, RULER_HEIGHT, Math.max(right - left - 1, 1), THUMBNAIL_HEIGHT + SHOT_TRACK_HEIGHT);
    }
    if (instant) {
      context.fillStyle = "#fff";
      context.fillRect(this.#timeToX(instant.start) - 1, RULER_HEIGHT - 4, 2, height);
    }
  }

  /** The film strip's cell at a point of the canvas, if any. */
  findCell(x, y) {
    if (y < RULER_HEIGHT || y >= RULER_HEIGHT + THUMBNAIL_HEIGHT) return undefined;
    return this.#cells.find(({ start, end }) => this.#timeToX(start) <= x && x < this.#timeToX(end));
  }

  #timeToX(time) {
    return (time - this.from) * this.scale;
  }

  #getPixelRange({ start, end }) {
    return [Math.max(this.#timeToX(start), -2), Math.min(this.#timeToX(end ?? this.history.endTime), this.width + 2)];
  }

  #getVisibleSpans(spans) {
    return spans.slice(findSpanIndex(spans, this.from), findSpanIndex(spans, this.to) + 1);
  }

  #drawRuler(height) {
    const minStep = MIN_TICK_SPACING / this.scale;
    const step = TICK_INTERVALS_SECONDS.find((tick) => tick >= minStep) ?? Math.ceil(minStep / 86400) * 86400;
    const { history, from, to } = this;
    // Ticks are at multiples of `step` in local time.
    const utcOffset = history.hasClock ? history.convertToUtc(to) - to : 0;
    const shift = history.hasClock ? utcOffset - new Date((to + utcOffset) * 1000).getTimezoneOffset() * 60 : 0;
    for (let tick = Math.ceil((from + shift) / step); tick * step < to + shift; tick++) {
      const utc = tick * step - shift + utcOffset;
      const x = Math.round(this.#timeToX(history.hasClock ? history.convertFromUtc(utc) : tick * step));
      this.context.fillStyle = TRACK_COLOR;
      this.context.fillRect(x, 4, 1, height);
      this.context.fillStyle = MUTED_COLOR;
      const text = history.hasClock ? formatTickTime(utc, step) : formatClockTime(tick * step, step < 1 ? 1 : 0);
      if (x + 5 + this.context.measureText(text).width < this.width)
        this.context.fillText(text, x + 5, RULER_HEIGHT / 2);
    }
  }

  #drawTrack(spans, top, height, getStyle) {
    const { context } = this;
    context.fillStyle = TRACK_COLOR;
    context.fillRect(0, top, this.width, height);
    let paintedRight = 0;
    for (const span of this.#getVisibleSpans(spans)) {
      const [left, right] = this.#getPixelRange(span).map(Math.round);
      if (right <= paintedRight && left < paintedRight) continue; // many spans may share a pixel
      const [color, text] = getStyle(span);
      const width = right - left > 4 ? right - left - 1 : Math.max(right - left, 2);
      paintedRight = left + width;
      context.fillStyle = color;
      context.fillRect(left, top, width, height);
      // An interrupted incident's real end is unknown.
      const hatchWidth = span.isInterrupted ? Math.min(width, 3 * HATCH_SPACING) : 0;
      if (hatchWidth) this.#drawHatching(left + width - hatchWidth, top, hatchWidth, height, LABEL_COLOR);
      this.#drawLabel(text, left, top, width - hatchWidth, height, LABEL_COLOR);
    }
  }

  #drawClipped(rectangle, draw) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(...rectangle);
    context.clip();
    draw(context);
    context.restore();
  }

  #drawLabel(text, left, top, width, height, color) {
    if (width < 24) return;
    this.#drawClipped([left, top, width - 2, height], (context) => {
      context.fillStyle = color;
      context.fillText(text, Math.max(left, 0) + 4, top + height / 2 + 1);
    });
  }

  #drawHatching(left, top, width, height, color) {
    this.#drawClipped([left, top, width, height], (context) => {
      context.beginPath();
      for (let x = left - height; x < left + width; x += HATCH_SPACING) {
        context.moveTo(x, top + height);
        context.lineTo(x + height, top);
      }
      Object.assign(context, { strokeStyle: color, lineWidth: 1.5 }).stroke();
    });
  }

  /** Hatch the film strip where there was no video. Downtime is drawn last, as it can lie within an outage. */
  #drawVideoGaps() {
    const tracks = [...this.history.conditions.values()];
    for (const kind of ["outage", "downtime"]) {
      for (const span of this.#getVisibleSpans(tracks.find(([first]) => first.kind === kind) ?? [])) {
        const [[left, right], color] = [this.#getPixelRange(span), SEVERITY_COLORS[getSpanSeverity(span)]];
        if (right <= left) continue;
        this.context.fillStyle = TRACK_COLOR;
        this.context.fillRect(left, RULER_HEIGHT, right - left, THUMBNAIL_HEIGHT + SHOT_TRACK_HEIGHT);
        this.#drawHatching(left, RULER_HEIGHT, right - left, THUMBNAIL_HEIGHT, `${color}80`);
        this.#drawLabel(span.condition, left, RULER_HEIGHT + THUMBNAIL_HEIGHT, right - left, SHOT_TRACK_HEIGHT, color);
      }
    }
  }

  #drawThumbnails() {
    const { context, history } = this;
    context.globalAlpha = 0.18;
    this.#drawTrack(history.shots, RULER_HEIGHT, THUMBNAIL_HEIGHT, ({ tag }) => [
      getTagColor(history.resolveTag(tag)),
      "",
    ]);
    context.globalAlpha = 1;
    this.#cells = layOutFilmStrip(history, this.from, this.to, this.scale, THUMBNAIL_HEIGHT * history.aspect);
    for (const { shot, snapshot, start, end } of this.#cells) {
      const url = snapshot?.url ?? this.getThumbnailUrl(shot) ?? history.findFirstSnapshot(shot)?.url;
      this.#drawThumbnail(url, this.#timeToX(start), this.#timeToX(end));
    }
  }

  #drawThumbnail(url, left, right) {
    const { context } = this;
    const availableWidth = right - left - 1;
    if (availableWidth < 2) return;
    const image = this.#loadThumbnail(url);
    if (!image?.naturalWidth) return;
    const fullWidth = THUMBNAIL_HEIGHT * this.history.aspect;
    const fraction = Math.min(availableWidth / fullWidth, 1);
    const { naturalWidth: width, naturalHeight: height } = image;
    context.drawImage(
      image,
      (width * (1 - fraction)) / 2,
      0,
      width * fraction,
      height,
      left,
      RULER_HEIGHT,
      fullWidth * fraction,
      THUMBNAIL_HEIGHT,
    );
  }

  #loadThumbnail(url) {
    if (!url) return null;
    const onerror = () => setTimeout(() => this.#thumbnailCache.delete(url), THUMBNAIL_RETRY_MILLISECONDS);
    const image =
      this.#thumbnailCache.get(url) ?? Object.assign(new Image(), { onload: this.redraw, onerror, src: url });
    this.#thumbnailCache.delete(url); // reinsert, to keep the map in least-recently-used order
    this.#thumbnailCache.set(url, image);
    if (this.#thumbnailCache.size > MAX_CACHED_THUMBNAILS)
      this.#thumbnailCache.delete(this.#thumbnailCache.keys().next().value);
    return image;
  }
}
