// The film strip's layout: which images are drawn, and where. Each begins at the time that it shows.
import { findSpanIndex } from "streamseg/history.js";

const MIN_IMAGE_WIDTH = 28;

const sliceByTime = (items, from, to) => items.slice(findSpanIndex(items, from), findSpanIndex(items, to) + 1);

/** Keep the first item of each interval of `step` seconds. The intervals are fixed, so panning keeps the choice. */
const sampleByInterval = (items, step) =>
  items.filter(({ start }, index) => !index || Math.floor(start / step) > Math.floor(items[index - 1].start / step));

/** The earlier of `limit` and the end of the uninterrupted video that includes `shot`. */
function findVideoEnd({ shots, endTime }, shot, limit) {
  while (shot.end < limit && shots[shot.index + 1]?.start === shot.end) shot = shots[shot.index + 1];
  return Math.min(shot.end ?? endTime, limit);
}

/**
 * Return cells `{shot, snapshot, start, end}` for the range `from` to `to`, in seconds. A cell without a
 * `snapshot` shows its shot's thumbnail. `scale` is in pixels per second, and `imageWidth` in pixels.
 */
export function layOutFilmStrip(history, from, to, scale, imageWidth) {
  const step = 2 ** Math.floor(Math.log2(Math.max(imageWidth, 2 * MIN_IMAGE_WIDTH) / scale));
  const first = (Math.floor(from / step) - 2) * step;
  const shots = sliceByTime(history.shots, first, to);
  const allShotsFit = sliceByTime(history.shots, from, to).length * MIN_IMAGE_WIDTH <= (to - from) * scale;
  const shotCells = (allShotsFit ? shots : sampleByInterval(shots, step)).map((shot) => ({ shot, start: shot.start }));
  const snapshotCells = sampleByInterval(sliceByTime(history.snapshots, first, to), step).map((snapshot) => ({
    shot: history.findShot(snapshot.start),
    snapshot,
    start: snapshot.start,
  }));
  const cells = [];
  for (const cell of [...shotCells, ...snapshotCells].sort((a, b) => a.start - b.start)) {
    const overlapsPrevious = (cell.start - cells.at(-1)?.start) * scale < MIN_IMAGE_WIDTH;
    if (cell.shot && !(overlapsPrevious && (cell.snapshot || !allShotsFit))) cells.push(cell);
  }
  for (const [index, cell] of cells.entries()) {
    const limit = Math.min(cell.start + imageWidth / scale, cells[index + 1]?.start ?? Infinity);
    cell.end = findVideoEnd(history, cell.shot, limit);
  }
  return cells.filter(({ end }) => end > from);
}
