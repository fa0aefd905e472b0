// The report: each stream's timeline, conditions and shots by tag, from the embedded JSON.
import { createElement, createName, paginate, createSwatch, createThumbnail } from "streamseg/dom.js";
import { formatClockTime, formatCount, formatDuration, getTagColor } from "streamseg/format.js";
import { StreamHistory } from "streamseg/history.js";
import { Inspector } from "streamseg/inspector.js";

const [TAG_PAGE_SIZE, SHOT_PAGE_SIZE] = [100, 24];

const findFailure = (events) => events.findLast(({ type }) => type === "stream.end")?.detail;

function formatTimecodeRange({ shots }) {
  const [start, end] = [shots[0]?.timecode, shots.at(-1)?.endTimecode];
  return start && end ? `${start} – ${end}` : "";
}

function renderIndex(streams) {
  const createRow = ({ name, events, history }, index) =>
    createElement(
      "li",
      {},
      createElement("a", { href: `#stream-${index}` }, createName(name)),
      history.shots.length > 0 &&
        createElement(
          "span.quiet",
          {},
          `${formatCount(history.shots.length, "shot")} · ${formatClockTime(history.endTime)}`,
        ),
      findFailure(events) && createElement("span.chip.bad", {}, "failed"),
    );
  return createElement("ol.stream-index", { "aria-label": "Files" }, ...streams.map(createRow));
}

function renderStream({ name, events, thumbnails, history }, index) {
  const getThumbnailUrl = ({ id }) => thumbnails[id] && `data:image/jpeg;base64,${thumbnails[id]}`;
  const inspector = new Inspector(getThumbnailUrl);
  const getDuration = (shot) => (shot.end ?? history.endTime) - shot.start;
  const createShotCard = (shot) => {
    const onclick = () => {
      inspector.timeline.zoomToSpan(shot);
      inspector.timeline.select(shot);
    };
    return createElement(
      "button.shot",
      { onclick, title: `Shot ${shot.id}` },
      createThumbnail(getThumbnailUrl(shot)),
      `${formatClockTime(shot.start, 1)} · ${formatDuration(getDuration(shot))}`,
    );
  };
  const createTagGroup = ({ tag, shots, seconds }) =>
    createElement(
      "section.group",
      { tabIndex: -1 },
      createElement("h3", {}, createSwatch(getTagColor(tag)), createElement("bdi", {}, history.getTagLabel(tag))),
      createElement("p.quiet", {}, `${formatCount(shots.length, "shot")} · ${formatDuration(seconds)}`),
      createElement("div.shots", {}, ...paginate(shots, SHOT_PAGE_SIZE, createShotCard)),
    );
  const groups = [...Map.groupBy(history.shots, (shot) => history.resolveTag(shot.tag))]
    .map(([tag, shots]) => ({ tag, shots, seconds: shots.reduce((sum, shot) => sum + getDuration(shot), 0) }))
    .sort((a, b) => b.shots.length - a.shots.length);
  const failure = findFailure(events);
  const hasContent = history.shots.length > 0 || history.conditions.size > 0;

  inspector.timeline.selectedId = history.shots[0]?.id;
  inspector.render(history);
  inspector.node.append(
    createElement("h2", {}, "Shots by tag"),
    createElement("div.groups", {}, ...paginate(groups, TAG_PAGE_SIZE, createTagGroup)),
  );
  return createElement(
    "article",
    { id: `stream-${index}` },
    createElement(
      "div.heading",
      {},
      createElement("h1", {}, name),
      hasContent && inspector.summary,
      createElement("p.quiet.timecodes", {}, formatTimecodeRange(history)),
    ),
    failure && createElement("p.error", {}, `The analysis failed: ${failure}`),
    hasContent && inspector.node,
  );
}

const streams = JSON.parse(document.getElementById("data").textContent);
for (const stream of streams) stream.history = new StreamHistory(stream.events);
document.title = [...streams.map(({ name }) => name), "streamseg report"].join(" · ");
document.querySelector("main").replaceChildren(...streams.map(renderStream));
if (streams.length > 1) document.querySelector("main").prepend(renderIndex(streams));
if (!streams.length) document.querySelector("main").append("There are no events.");
