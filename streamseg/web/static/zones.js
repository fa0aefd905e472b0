// The zone editor: polygons over a stream's live snapshot, and the TOML that configures them.
import { createButton, createElement, createName, reconcileChildren, renderIfChanged } from "streamseg/dom.js";
import { Picture, setPosition } from "streamseg/picture.js";
import { formatZonesToml, getZonesError } from "streamseg/zone-toml.js";

const EDGE_SNAP_FRACTION = 0.015;
const ARROW_KEY_OFFSETS = { ArrowLeft: [-0.02, 0], ArrowRight: [0.02, 0], ArrowUp: [0, -0.02], ArrowDown: [0, 0.02] };
/** The edited zones by stream name, so that leaving the view does not discard them. */
const drafts = new Map();

function normalizeCoordinate(value) {
  if (value < EDGE_SNAP_FRACTION) return 0;
  return value > 1 - EDGE_SNAP_FRACTION ? 1 : Math.round(value * 1000) / 1000;
}

export class ZonesView {
  #streamName;
  #editor;
  #zones = [];
  #selectedZone = null;
  #configuration = null;
  #picture = new Picture();
  #handles = createElement("span");
  #status = createElement("p.error", { role: "status" });
  #zoneButtons = createElement("span.toolbar");
  #nameInput = createElement("input", { autocapitalize: "off", spellcheck: false, oninput: () => this.#renameZone() });
  #zoneControls = createElement(
    "div.toolbar",
    {},
    createElement("label", {}, "Name ", this.#nameInput),
    createButton("Remove last point", () => {
      this.#selectedZone.polygon.pop();
      this.#render();
    }),
    createButton("Delete zone", () => {
      this.#zones.splice(this.#zones.indexOf(this.#selectedZone), 1);
      this.#selectZone(null);
    }),
  );
  #error = createElement("p.error.zone-error", { role: "status" });
  #toml = createElement("textarea", { readOnly: true, rows: 8, ariaLabel: "TOML" });
  #copyButton = createButton("Copy", () => {
    // `navigator.clipboard` is unavailable over plain HTTP.
    this.#toml.select();
    if (document.execCommand("copy")) this.#copyButton.textContent = "Copied";
  });

  constructor([streamName = ""]) {
    this.#streamName = streamName;
    this.#picture.node.append(this.#handles);
    this.#picture.node.onclick = (event) => {
      if (!this.#handles.contains(event.target)) this.#addVertex(this.#getPointerPosition(event));
    };
    const streamLink = createElement(
      "a.link-button",
      { href: `#/stream/${encodeURIComponent(streamName)}` },
      "Timeline",
    );
    this.#editor = createElement(
      "div.zone-editor",
      { hidden: true },
      createElement(
        "div",
        {},
        this.#picture.node,
        createElement("p.quiet", {}, "Click or tap the picture to add a point. Drag a point to move it."),
      ),
      createElement(
        "div.zone-panel",
        {},
        createElement(
          "div.toolbar",
          {},
          this.#zoneButtons,
          createButton("New zone", () => this.#addZone()),
        ),
        this.#zoneControls,
        this.#error,
        this.#toml,
        createElement("div", {}, this.#copyButton),
        createElement(
          "p.quiet",
          {},
          "Nothing is saved here. Replace this camera's zone tables in the configuration file with this text, " +
            'and reload the service. Zones need profile = "camera".',
        ),
      ),
    );
    const title = createElement("div.incident-title", {}, createElement("h1", {}, createName(streamName)), streamLink);
    this.node = createElement("div.zones", {}, title, this.#status, this.#editor);
  }

  update(state) {
    const stream = state.streams.find(({ name }) => name === this.#streamName);
    const message = !stream ? "There is no such camera." : stream.picture ? "" : "This camera has no picture.";
    renderIfChanged(this.#status, message, () => [message]);
    this.#editor.hidden = !stream;
    if (!stream) return;
    this.#picture.loadLiveSnapshot(stream);
    const configuration = JSON.stringify(stream.zones);
    if (this.#configuration !== null) return;
    this.#configuration = configuration;
    if (drafts.get(stream.name)?.configuration !== configuration) {
      const zones = Object.entries(stream.zones).map(([name, zone]) => ({ name, ...structuredClone(zone) }));
      drafts.set(stream.name, { configuration, zones });
    }
    this.#zones = drafts.get(stream.name).zones;
    this.#render();
  }

  #getPointerPosition({ clientX, clientY }) {
    const { left, top, width, height } = this.#picture.node.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map(normalizeCoordinate);
  }

  #addZone() {
    let number = 1;
    while (this.#zones.some(({ name }) => name === `zone-${number}`)) number++;
    this.#zones.push({ name: `zone-${number}`, polygon: [] });
    this.#selectZone(this.#zones.at(-1));
  }

  #selectZone(zone) {
    this.#selectedZone = zone;
    this.#nameInput.value = zone?.name ?? "";
    this.#render();
  }

  #renameZone() {
    this.#selectedZone.name = this.#nameInput.value.trim().normalize("NFC");
    this.#render();
  }

  #addVertex(vertex) {
    if (!this.#selectedZone) this.#addZone();
    this.#selectedZone.polygon.push(vertex);
    this.#render();
  }

  #createHandle(index) {
    const handle = createElement("button.vertex", { type: "button", ariaLabel: `Point ${index + 1}` });
    const moveVertex = (vertex) => {
      this.#selectedZone.polygon[index] = vertex;
      this.#render();
    };
    handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
    handle.onpointermove = (event) => {
      if (handle.hasPointerCapture(event.pointerId)) moveVertex(this.#getPointerPosition(event));
    };
    handle.onkeydown = (event) => {
      const offset = ARROW_KEY_OFFSETS[event.key];
      if (!offset) return;
      event.preventDefault();
      moveVertex(this.#selectedZone.polygon[index].map((value, axis) => normalizeCoordinate(value + offset[axis])));
    };
    return handle;
  }

  #render() {
    const [zones, selectedZone] = [this.#zones, this.#selectedZone];
    this.#picture.setShapes(
      zones.map((zone) => ({ ...zone, className: zone === selectedZone ? "zone selected" : "zone" })),
    );
    const handles = (selectedZone?.polygon ?? []).map((vertex, index) => {
      const handle = this.#handles.children[index] ?? this.#createHandle(index);
      setPosition(handle, vertex);
      return handle;
    });
    reconcileChildren(this.#handles, handles);
    renderIfChanged(
      this.#zoneButtons,
      zones.map(({ name }) => name),
      () => zones.map(({ name }, index) => createButton(createName(name || "…"), () => this.#selectZone(zones[index]))),
    );
    zones.forEach((zone, index) => (this.#zoneButtons.children[index].ariaPressed = zone === selectedZone));
    this.#zoneControls.hidden = !selectedZone;
    const error = getZonesError(zones);
    this.#error.textContent = error;
    this.#toml.value = error ? "" : formatZonesToml(this.#streamName, zones);
    Object.assign(this.#copyButton, { disabled: Boolean(error), textContent: "Copy" });
  }
}
