// A grid with one tile per stream, sorted by severity and then by name.
import { reconcileChildren, createElement } from "streamseg/dom.js";
import { getDisplayState, Tile } from "streamseg/tile.js";

const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;

export class WallView {
  node = createElement("div.wall");
  #tiles = new Map();

  update({ streams }) {
    const ordered = streams.toSorted(
      (a, b) => getDisplayState(a).rank - getDisplayState(b).rank || compareNames(a.name, b.name),
    );
    const getOrCreateTile = (name) =>
      this.#tiles.get(name) ?? new Tile(name, "a", { href: `#/stream/${encodeURIComponent(name)}` });
    this.#tiles = new Map(ordered.map(({ name }) => [name, getOrCreateTile(name)]));
    // A square grid has the aspect ratio of its tiles, which is close to that of a screen.
    const columnCount = Math.ceil(Math.sqrt(streams.length)) || 1;
    this.node.style.setProperty("--columns", columnCount);
    this.node.style.setProperty("--rows", Math.ceil(streams.length / columnCount));
    reconcileChildren(
      this.node,
      [...this.#tiles.values()].map(({ node }) => node),
    );
    for (const stream of ordered) this.#tiles.get(stream.name).update(stream);
  }
}
