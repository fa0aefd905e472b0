// An image with shapes drawn over it. Coordinates are fractions of the image's width and height.
import { getStreamPath } from "streamseg/api.js";
import { createElement, renderIfChanged } from "streamseg/dom.js";

function createSvgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

export const setPosition = (node, [x, y]) => Object.assign(node.style, { left: `${x * 100}%`, top: `${y * 100}%` });

export function createRegionShape([left, top, right, bottom]) {
  const polygon = [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
  return { polygon, className: "region" };
}

function createShapeLabel({ polygon, name }) {
  const label = createElement("span.shape-label", {}, name);
  const computeMean = (axis) => polygon.reduce((sum, vertex) => sum + vertex[axis], 0) / polygon.length;
  setPosition(label, [computeMean(0), computeMean(1)]);
  return label;
}

export class Picture {
  #image = createElement("img", { alt: "", loading: "lazy", draggable: false });
  #svg = createSvgElement("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  #labels = createElement("span");
  node = createElement("span.picture.empty", {}, this.#image, this.#svg, this.#labels);

  constructor() {
    this.#image.onerror = () => this.node.classList.add("empty");
    this.#image.onload = () => {
      this.node.classList.remove("empty");
      this.node.style.setProperty("--picture-aspect", this.#image.naturalWidth / this.#image.naturalHeight);
    };
  }

  setSource(path) {
    if (path && this.#image.getAttribute("src") !== path) this.#image.src = path;
  }

  /** Load the latest snapshot of `stream`, unless the previous request is pending. */
  loadLiveSnapshot(stream) {
    if (stream.picture && this.#image.complete && !document.hidden) {
      this.setSource(`${getStreamPath(stream.name)}/picture.jpg?time=${stream.time}`);
    }
  }

  /** Each shape has `polygon`, `className` and optionally `name`. */
  setShapes(shapes) {
    renderIfChanged(this.#svg, shapes, () =>
      shapes.map(({ polygon, className }) =>
        createSvgElement("polygon", { points: polygon.join(" "), class: className }),
      ),
    );
    renderIfChanged(this.#labels, shapes, () =>
      shapes.filter(({ name, polygon }) => name && polygon.length > 2).map(createShapeLabel),
    );
  }
}
