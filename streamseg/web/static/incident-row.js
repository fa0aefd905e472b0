// An incident's row in the list, and the formatting that the list and the incident view share.
import { getStreamPath } from "streamseg/api.js";
import { createElement, createName, renderIfChanged } from "streamseg/dom.js";
import { formatCondition, formatDuration, formatLocalTime, isFault } from "streamseg/format.js";
import { createRegionShape, Picture } from "streamseg/picture.js";

export const TAMPERING_CONDITIONS = ["covered", "defocused", "moved", "blinded"];

export const getIncidentPath = ({ stream, id }) => `${getStreamPath(stream)}/incidents/${encodeURIComponent(id)}`;

export const isOpen = (incident) => incident.end_utc === null;

/** The snapshot that `incident.region` belongs to. An interrupted incident has no measured peak. */
export const getRegionSnapshotKind = (incident) =>
  isOpen(incident) || incident.reason === "interrupted" ? "start" : "peak";

export const createConditionChip = (incident) =>
  createElement(`span.chip.${isFault(incident.condition) ? "bad" : "info"}`, {}, formatCondition(incident));

export function formatIncidentDuration(incident) {
  if (isOpen(incident)) return "ongoing";
  const suffix = { interrupted: ", interrupted", stream_end: ", run ended" }[incident.reason] ?? "";
  return `${formatDuration(incident.duration)}${suffix}`;
}

export class IncidentRow {
  #picture = new Picture();
  #details = createElement("span.incident-details");

  constructor(incident) {
    const href = `#/incident/${encodeURIComponent(incident.stream)}/${incident.id}`;
    const thumbnail = createElement("span.incident-thumbnail", {}, this.#picture.node);
    this.node = createElement("a.incident-row", { href }, thumbnail, this.#details);
    this.node.classList.toggle("fault", isFault(incident.condition));
    this.update(incident);
  }

  update(incident) {
    this.incident = incident;
    const kind = getRegionSnapshotKind(incident);
    if (incident.snapshots[kind]) this.#picture.setSource(`${getIncidentPath(incident)}/${kind}.jpg`);
    this.#picture.setShapes(incident.region ? [createRegionShape(incident.region)] : []);
    renderIfChanged(this.#details, [incident.end_utc, incident.labels], () => [
      createElement("strong", {}, createName(incident.stream)),
      createElement(
        "span.incident-chips",
        {},
        createConditionChip(incident),
        ...incident.labels.map((label) => createElement("span.chip.incident-label", {}, label)),
      ),
      createElement("time", {}, formatLocalTime(incident.utc)),
      createElement(isOpen(incident) ? "span.ongoing" : "span.quiet", {}, formatIncidentDuration(incident)),
    ]);
  }
}
