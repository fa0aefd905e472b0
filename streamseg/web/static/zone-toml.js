// Validates zones by the rules of core/zones.py, and formats them as TOML.

const MAX_ZONE_COUNT = 100;
const MAX_VERTEX_COUNT = 1000;

/** A JSON string is a valid TOML key, and names contain no control characters. */
const formatKey = (key) => (/^[\w-]+$/.test(key) ? key : JSON.stringify(key));

function hasArea(polygon) {
  const [x0, y0] = polygon[0];
  const [x1, y1] = polygon.find(([x, y]) => x !== x0 || y !== y0) ?? polygon[0];
  return polygon.some(([x, y]) => Math.abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) >= 1e-9);
}

/** Return why the service would reject `zones`, or "". */
export function getZonesError(zones) {
  if (zones.length > MAX_ZONE_COUNT) return `A camera has at most ${MAX_ZONE_COUNT} zones.`;
  for (const [index, { name, polygon }] of zones.entries()) {
    if (!/^[\p{L}\p{M}\p{N}_-]{1,64}$/u.test(name)) {
      return `The name "${name}" is invalid: use 1 to 64 letters, digits, _ and -.`;
    }
    if (zones.findIndex((zone) => zone.name === name) < index) return `Two zones are named "${name}".`;
    if (polygon.length < 3) return `"${name}" needs at least 3 points.`;
    if (polygon.length > MAX_VERTEX_COUNT) return `"${name}" has more than ${MAX_VERTEX_COUNT} points.`;
    if (!hasArea(polygon)) return `"${name}" has no area: its points are on one line.`;
  }
  return "";
}

export function formatZonesToml(streamName, zones) {
  const prefix = `streams.${formatKey(streamName)}.zones`;
  const tables = zones.map(({ name, polygon, ...settings }) =>
    [
      `[${prefix}.${formatKey(name)}]`,
      `polygon = [${polygon.map((vertex) => `[${vertex.join(", ")}]`).join(", ")}]`,
      ...Object.entries(settings).flatMap(([key, value]) => (value === null ? [] : [`${key} = ${value}`])),
    ].join("\n"),
  );
  return `${tables.join("\n\n") || `[${prefix}]`}\n`;
}
