// One incident: its snapshots, its clip and, for tampering, the acceptance of the new view.
import { describeError, getJson, getStreamPath, postJson } from "streamseg/api.js";
import { createButton, createElement, createName, renderIfChanged } from "streamseg/dom.js";
import { formatDuration, formatLocalTime } from "streamseg/format.js";
import {
  createConditionChip,
  formatIncidentDuration,
  getIncidentPath,
  getRegionSnapshotKind,
  isOpen,
  TAMPERING_CONDITIONS,
} from "streamseg/incident-row.js";
import { createRegionShape, Picture } from "streamseg/picture.js";

const END_DESCRIPTIONS = {
  cleared: "Cleared",
  accepted: "An operator accepted the new view",
  settled: "The change became part of the normal view",
  stream_end: "The run ended, so the condition may have continued",
  interrupted: "The analysis was interrupted, so the condition may have continued",
};

function createFigure() {
  const [picture, caption] = [new Picture(), createElement("figcaption")];
  return { picture, caption, node: createElement("figure", { hidden: true }, caption, picture.node) };
}

function createClipPlayer(incident) {
  const path = `${getIncidentPath(incident)}/clip.mp4`;
  const { offset } = incident.clip;
  const error = createElement("p.error", { role: "status" });
  const onerror = () =>
    (error.textContent = "This browser cannot play the clip. Save it, and open it in a video player.");
  const timestamp = new Date(incident.utc * 1000).toISOString().replace(/[-:]|\.\d+/g, "");
  const download = `${incident.stream}_${timestamp}_${incident.condition}.mp4`;
  return [
    createElement("video", {
      controls: true,
      playsInline: true,
      preload: "metadata",
      onerror,
      src: `${path}#t=${offset}`,
    }),
    error,
    createElement(
      "p.toolbar",
      {},
      createElement("a.link-button", { href: path, download }, "Save clip"),
      createElement("span.quiet", {}, `The incident starts at ${formatDuration(offset)}.`),
    ),
  ];
}

function createSummary(incident) {
  const streamName = encodeURIComponent(incident.stream);
  const fields = [
    ["Start", formatLocalTime(incident.utc)],
    ["Length", formatIncidentDuration(incident)],
    ["End", END_DESCRIPTIONS[incident.reason]],
    ["Labels", incident.labels.join(", ")],
  ];
  const links = [
    ["All incidents", "#/incidents"],
    ["Timeline", `#/stream/${streamName}?time=${incident.utc}`],
    ["Zones", `#/zones/${streamName}`],
  ];
  return [
    createElement(
      "div.incident-title",
      {},
      createElement("h1", {}, createName(incident.stream)),
      createConditionChip(incident),
    ),
    createElement(
      "dl",
      {},
      ...fields.flatMap(([term, text]) => (text ? [createElement("dt", {}, term), createElement("dd", {}, text)] : [])),
    ),
    createElement("p.toolbar", {}, ...links.map(([text, href]) => createElement("a.link-button", { href }, text))),
  ];
}

export class IncidentView {
  #streamName;
  #path;
  #isLoading = false;
  #summary = createElement("div.incident-summary");
  #error = createElement("p.error", { role: "status" });
  #figures = Object.fromEntries(["reference", "start", "peak", "live"].map((kind) => [kind, createFigure()]));
  #clip = createElement("figure.incident-clip");
  #acceptButton = createButton("Accept this view", () => this.#acceptView());
  #acceptError = createElement("span.error", { role: "status" });
  #acceptControls = createElement(
    "p.toolbar",
    { hidden: true },
    this.#acceptButton,
    this.#acceptError,
    createElement("span.quiet", {}, "Ends the fault, and makes the current view the normal one."),
  );

  constructor([stream = "", id = ""]) {
    this.#streamName = stream;
    this.#path = getIncidentPath({ stream, id });
    const figures = Object.values(this.#figures).map(({ node }) => node);
    const grid = createElement("div.incident-figures", {}, ...figures, this.#acceptControls, this.#clip);
    this.node = createElement("div.incident", {}, this.#error, this.#summary, grid);
  }

  async update(state) {
    if (this.#isLoading) return;
    this.#isLoading = true;
    const incident = await getJson(this.#path).catch((error) => {
      const message =
        error.status === 404
          ? "There is no such incident. Retention may have deleted it."
          : `Cannot load the incident: ${describeError(error)}.`;
      renderIfChanged(this.#error, message, () => [message]);
    });
    this.#isLoading = false;
    if (incident)
      this.#render(
        incident,
        state.streams.find(({ name }) => name === this.#streamName),
      );
  }

  #render(incident, stream) {
    renderIfChanged(this.#error, null, () => []);
    renderIfChanged(this.#summary, [incident.end_utc, incident.labels], () => createSummary(incident));
    const isTampering = TAMPERING_CONDITIONS.includes(incident.condition);
    const isActive = isOpen(incident) && Boolean(stream?.up);
    this.#renderSnapshots(incident, isTampering, stream?.zones?.[incident.zone]);
    const { live } = this.#figures;
    live.caption.textContent = "Current view";
    live.node.hidden = !(isActive && stream.picture);
    if (isActive) live.picture.loadLiveSnapshot(stream);
    this.#acceptControls.hidden = !(isTampering && isActive);
    renderIfChanged(this.#clip, incident.clip, () => [
      createElement("figcaption", {}, "Clip"),
      ...(incident.clip
        ? createClipPlayer(incident)
        : [createElement("p.quiet", {}, "No clip. With record = true, it appears here once it is finished.")]),
    ]);
  }

  #renderSnapshots(incident, isTampering, zone) {
    const regionKind = getRegionSnapshotKind(incident);
    const captions = isTampering
      ? { reference: "Old view", start: "New view" }
      : { start: "Start", peak: regionKind === "peak" && incident.region && "Peak" };
    for (const [kind, text] of Object.entries(captions)) {
      const { node, caption, picture } = this.#figures[kind];
      node.hidden = !(text && incident.snapshots[kind]);
      if (node.hidden) continue;
      renderIfChanged(caption, text, () => [text]);
      picture.setSource(`${this.#path}/${kind}.jpg`);
      const shapes = zone ? [{ polygon: zone.polygon, className: "zone" }] : [];
      if (incident.region && kind === regionKind) shapes.push(createRegionShape(incident.region));
      picture.setShapes(shapes);
    }
  }

  /** After a success the button stays disabled, until an update hides it. */
  async #acceptView() {
    this.#acceptButton.disabled = true;
    this.#acceptError.textContent = "";
    try {
      await postJson(`${getStreamPath(this.#streamName)}/accept-view`, {});
    } catch (error) {
      this.#acceptError.textContent = `Not accepted: ${describeError(error)}.`;
      this.#acceptButton.disabled = false;
    }
  }
}
