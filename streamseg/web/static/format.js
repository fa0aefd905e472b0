// Formatting of times and counts, and the colors of tags and conditions.

const padTwoDigits = (number) => String(number).padStart(2, "0");

/** `1:02:03.4`, with the hours omitted if they are 0. */
export function formatClockTime(seconds, decimals = 0) {
  const scale = 10 ** decimals;
  const units = Math.round(Math.max(seconds, 0) * scale);
  const integerSeconds = Math.floor(units / scale);
  const [hours, minutes] = [Math.floor(integerSeconds / 3600), Math.floor(integerSeconds / 60) % 60];
  const fraction = decimals ? `.${String(units % scale).padStart(decimals, "0")}` : "";
  return `${hours ? `${hours}:${padTwoDigits(minutes)}` : minutes}:${padTwoDigits(integerSeconds % 60)}${fraction}`;
}

export const formatDuration = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : formatClockTime(seconds));

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatLocalTime = (utc) =>
  new Date(utc * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export const formatLocalRange = (startUtc, endUtc) =>
  new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" }).formatRange(startUtc * 1000, endUtc * 1000);

/** Steps of the golden angle keep the hues of consecutive ids far apart. */
export function getTagColor(id) {
  if (!id) return "#7d8694";
  const number = Number(id.replace(/\D/g, ""));
  const hue = (number * 137.508 + id.charCodeAt(0) * 50 + 70) % 360;
  return `oklch(${0.7 + 0.06 * (number % 3)} 0.12 ${hue})`;
}

export const formatCondition = ({ condition, zone }) => (zone ? `${condition} in ${zone}` : condition);

export const INFORMATIONAL_CONDITIONS = ["activity", "lighting"];

/** Every condition that is not informational, including a plugin's, is a fault. */
export const isFault = (condition) => !INFORMATIONAL_CONDITIONS.includes(condition);
