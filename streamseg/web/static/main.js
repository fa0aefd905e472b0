// The live page's entry point: routes to a view, and polls the streams' state once per second.
import { describeError, postJson, sendRequest } from "streamseg/api.js";
import { ArmingControl } from "streamseg/arming.js";
import { createButton, createElement, renderIfChanged } from "streamseg/dom.js";
import { formatLocalTime } from "streamseg/format.js";
import { getDisplayState } from "streamseg/tile.js";

const POLL_MILLISECONDS = 1000;
/** By the route's first segment: the view's module and class, the header link to mark, and the required segments. */
const ROUTES = new Map([
  ["", ["wall.js", "WallView", "#/", 0]],
  ["stream", ["stream.js", "StreamView", "#/", 1]],
  ["zones", ["zones.js", "ZonesView", "#/", 1]],
  ["incidents", ["incidents.js", "IncidentsView", "#/incidents", 0]],
  ["incident", ["incident.js", "IncidentView", "#/incidents", 2]],
  ["tags", ["tags.js", "TagsView", "#/tags", 0]],
  ["search", ["search.js", "SearchView", "#/search", 0]],
]);
const [main, summary, alert, login, logout] = ["main", "#summary", "#alert", "#login", "#logout"].map((selector) =>
  document.querySelector(selector),
);
const arming = new ArmingControl();
document.querySelector("#arming").append(arming.node);
let view, state, lastResponseTime;
let navigationCount = 0;

/** Unlike decodeURIComponent, this accepts malformed escapes. */
const decodeSegment = (segment) => new URLSearchParams(`s=${segment.replace(/[+&]/g, encodeURIComponent)}`).get("s");

async function navigate() {
  const navigationId = ++navigationCount;
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [routeName = "", ...pathParts] = path.split("/").filter(Boolean).map(decodeSegment);
  const route = ROUTES.get(routeName);
  const [moduleName, className, linkHash] = route && pathParts.length >= route[3] ? route : ROUTES.get("");
  const module = await import(`streamseg/${moduleName}`).catch(reportImportError);
  if (navigationId !== navigationCount) return;
  view?.close?.();
  view = module ? new module[className](pathParts, new URLSearchParams(query)) : createReloadView();
  main.replaceChildren(view.node);
  for (const link of document.querySelectorAll("header nav a"))
    link.ariaCurrent = link.hash === linkHash ? "page" : null;
  if (state) view.update(state);
}

/** A failed download is a TypeError, and is expected while the service is unreachable. */
function reportImportError(error) {
  if (!(error instanceof TypeError)) reportError(error);
}

/** The browser caches a failed import until the page is reloaded. */
function createReloadView() {
  const button = createButton("Reload", () => location.reload());
  return { node: createElement("p.error", {}, "This view could not be loaded. ", button), update() {} };
}

function setSummary(text, severity) {
  renderIfChanged(summary, text, () => [text]);
  summary.className = `chip ${severity}`;
  document.title = `${text} · streamseg`;
}

function renderState() {
  const unhealthyCount = state.streams.filter((stream) =>
    ["bad", "warn"].includes(getDisplayState(stream).severity),
  ).length;
  setSummary(
    unhealthyCount ? `${unhealthyCount} of ${state.streams.length} unhealthy` : "all healthy",
    unhealthyCount ? "bad" : "good",
  );
  logout.hidden = !state.has_login;
  arming.update();
  view?.update(state);
}

async function refresh() {
  let failure = null;
  try {
    state = await (await sendRequest("api/streams", { priority: "high" })).json();
    lastResponseTime = Date.now() / 1000;
  } catch (error) {
    failure = error;
  }
  const needsLogin = failure?.status === 401;
  const shouldFocusLogin = needsLogin && login.hidden;
  login.hidden = !needsLogin;
  main.hidden = needsLogin;
  document.body.classList.toggle("locked", needsLogin);
  alert.hidden = !failure || needsLogin;
  document.body.classList.toggle("offline", Boolean(failure));
  if (shouldFocusLogin) login.token.focus();
  if (!failure) return renderState();
  setSummary(needsLogin ? "locked" : "unreachable", needsLogin ? "idle" : "bad");
  const stalenessNote = lastResponseTime ? ` Last update: ${formatLocalTime(lastResponseTime)}.` : "";
  const text = `The service is unreachable${failure.status ? ` (${failure.message})` : ""}.${stalenessNote} Retrying.`;
  renderIfChanged(alert, text, () => [text]);
}

login.onsubmit = async (event) => {
  event.preventDefault();
  login.querySelector(".error").textContent = await postJson("api/login", { token: login.token.value }).then(
    () => "",
    describeError,
  );
  login.reset();
};

logout.onclick = () =>
  postJson("api/logout", {}).then(
    () => location.reload(), // discards the loaded data
    (error) => (logout.textContent = `Log out (failed: ${describeError(error)})`),
  );

addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  navigate();
});
navigate();
while (true) {
  await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
