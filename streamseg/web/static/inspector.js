// The timeline, the selected shot's details and the condition list. Used by the live page and the report.
import { ConditionList } from "streamseg/condition_list.js";
import { createElement, renderIfChanged, createSwatch, createThumbnail } from "streamseg/dom.js";
import {
  formatClockTime,
  formatCondition,
  formatCount,
  formatDuration,
  formatLocalTime,
  getTagColor,
} from "streamseg/format.js";
import { findSpanIndex } from "streamseg/history.js";
import { Timeline } from "streamseg/timeline.js";

const formatTime = (history, time) =>
  history.hasClock ? formatLocalTime(history.convertToUtc(time)) : formatClockTime(time, 2);

export class Inspector {
  #details = createElement("div.details", { "aria-live": "off" });
  #conditions = new ConditionList((span) => {
    this.timeline.zoomToSpan(span);
    this.timeline.selectInstant(span);
  });
  summary = createElement("p.stream-summary");

  /** `createLinks(shot, instant)` returns the links to show below the details. */
  constructor(getThumbnailUrl, createLinks = () => []) {
    Object.assign(this, { getThumbnailUrl, createLinks });
    const onSelect = () => {
      this.#renderShot();
      this.#details.scrollIntoView({ block: "nearest" });
    };
    this.timeline = new Timeline({ getThumbnailUrl, onSelect });
    this.panels = createElement(
      "div.panels",
      {},
      createElement("section", {}, createElement("h2", {}, "Shot"), this.#details),
      createElement("section", {}, createElement("h2", {}, "Conditions and outages"), this.#conditions.node),
    );
    this.node = createElement("div", {}, this.timeline.node, this.panels);
  }

  render(history) {
    const { format, shots } = (this.timeline.history = history);
    const video = format && `${format.width} × ${format.height} · ${+format.fps.toFixed(3)} fps · ${format.codec}`;
    const summary = [formatCount(shots.length, "shot"), formatClockTime(history.endTime), video]
      .filter(Boolean)
      .join(" · ");
    renderIfChanged(this.summary, summary, () => [summary]);
    this.node.style.setProperty("--aspect", history.aspect);
    this.timeline.redraw();
    this.#renderShot();
    this.#conditions.render(history);
  }

  #renderShot() {
    const { history, selected, instant } = this.timeline;
    const shot = instant
      ? selected
      : (selected ?? history.shots.findLast(({ end }) => end !== null) ?? history.shots.at(-1));
    // Screen readers announce a shot that the user selected, but not every new shot.
    this.#details.ariaLive = selected ? "polite" : "off";
    if (!shot) {
      const text = instant ? `No video at ${formatTime(history, instant.start)}.` : "None yet.";
      return renderIfChanged(this.#details, text, () => [createElement("p.quiet", {}, text)]);
    }
    const isOpen = shot.end === null;
    const describeEdge = (time, timecode) => [formatTime(history, time), timecode].filter(Boolean).join(" · ");
    const snapshot = this.#findSnapshot(shot, instant);
    const rows = [
      ["Selected", instant && describeEdge(instant.start, instant.condition && formatCondition(instant))],
      ["Image", instant && snapshot?.start !== instant.start && formatTime(history, (snapshot ?? shot).start)],
      ["Start", describeEdge(shot.start, shot.timecode)],
      ["End", !isOpen && describeEdge(shot.end, shot.endTimecode)],
      ["Length", isOpen ? "still running" : formatDuration(shot.end - shot.start)],
      ["Frames", isOpen ? `from ${shot.frame}` : `${shot.frame} to ${shot.endFrame - 1}`],
      ["Begins with", shot.transition],
    ].filter(([, value]) => value);
    const [tag, label] = [history.resolveTag(shot.tag), history.getTagLabel(shot.tag)];
    const url = snapshot?.url ?? this.getThumbnailUrl(shot) ?? history.findFirstSnapshot(shot)?.url;
    renderIfChanged(this.#details, [shot.id, tag, label, rows, url], () => [
      createThumbnail(url),
      createElement(
        "div",
        {},
        createElement("h3", {}, `Shot ${shot.id} `, createSwatch(getTagColor(tag)), createElement("bdi", {}, label)),
        createElement(
          "dl",
          {},
          ...rows.flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]),
        ),
        createElement("span.links", {}, ...this.createLinks(shot, instant)),
      ),
    ]);
  }

  /** The newest snapshot of `shot` at or before `instant`. */
  #findSnapshot(shot, instant) {
    const { snapshots } = this.timeline.history;
    const snapshot = instant && snapshots[findSpanIndex(snapshots, instant.start)];
    return snapshot?.start >= shot.start && snapshot.start <= instant.start ? snapshot : undefined;
  }
}
