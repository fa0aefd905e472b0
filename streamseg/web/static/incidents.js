// The incidents of all streams, newest first, below the open faults.
import { describeError, getJson } from "streamseg/api.js";
import { createButton, createElement, reconcileChildren } from "streamseg/dom.js";
import { formatCount, isFault } from "streamseg/format.js";
import { IncidentFilters } from "streamseg/incident-filters.js";
import { getIncidentPath, IncidentRow, isOpen } from "streamseg/incident-row.js";

const PAGE_SIZE = 48;
const MAX_PAGE_SIZE = 1000;
/** The last closed list, so that returning from an incident restores its rows and scroll position. */
let savedList = null;

/** The loaded incidents of one filter. `rows` and `pending` are keyed by `getIncidentPath`. */
const createList = (query) => ({ query, rows: new Map(), pending: new Map(), before: null, isLoaded: false });

export class IncidentsView {
  #filters;
  #list;
  #faultRows = new Map();
  #faultGrid = createElement("div.incident-grid");
  #faults = createElement(
    "section.open-faults",
    { hidden: true },
    createElement("h2", {}, "Open faults"),
    this.#faultGrid,
  );
  #grid = createElement("div.incident-grid");
  #error = createElement("p.error", { role: "status" });
  #emptyMessage = createElement("p.quiet", { hidden: true });
  #newButton = createButton("", () => this.#showPending(), { className: "new-incidents", hidden: true });
  #moreButton = createButton("Show older", () => this.#loadOlder(), { hidden: true });
  #moreError = createElement("span.error", { role: "status" });
  #onScroll = () => (this.#list.scrollY = scrollY);

  constructor(_, parameters) {
    this.#filters = new IncidentFilters(parameters, () => this.#applyFilters());
    const query = this.#filters.routeQuery;
    this.#list = savedList?.query === query ? savedList : createList(query);
    this.node = createElement(
      "div.incidents",
      {},
      createElement("h1", {}, "Incidents"),
      this.#filters.node,
      this.#error,
      this.#faults,
      createElement(
        "section.incident-history",
        {},
        createElement("h2", {}, "Newest first"),
        this.#emptyMessage,
        this.#grid,
      ),
      createElement("p.toolbar", {}, this.#moreButton, this.#moreError),
      this.#newButton,
    );
    if (this.#list.isLoaded) this.#renderFaults(this.#list.faults);
    this.#renderRows();
    requestAnimationFrame(() => {
      if (!this.node.isConnected) return;
      scrollTo(0, this.#list.scrollY ?? 0);
      addEventListener("scroll", this.#onScroll);
    });
  }

  close() {
    removeEventListener("scroll", this.#onScroll);
    savedList = this.#list;
  }

  update(state) {
    const incidents = [...this.#list.rows.values()].map((row) => row.incident);
    this.#filters.updateOptions(
      state.streams.map((stream) => stream.name),
      incidents,
    );
    if (!document.hidden) this.#refresh();
  }

  #applyFilters() {
    const query = this.#filters.routeQuery;
    history.replaceState(null, "", `#/incidents${query && "?"}${query}`);
    this.#list = createList(query);
    this.#renderFaults([]);
    this.#renderRows();
    this.#refresh();
  }

  #fetchPage(parameters) {
    return getJson(`api/incidents?${this.#filters.buildApiQuery({ limit: PAGE_SIZE, ...parameters })}`);
  }

  async #refresh() {
    const list = this.#list;
    if (list.isRefreshing) return;
    list.isRefreshing = true;
    try {
      const page = await this.#fetchPage({});
      const { incidents: openIncidents } = await this.#fetchPage({ open: true, limit: MAX_PAGE_SIZE });
      if (list !== this.#list) return;
      this.#error.textContent = "";
      this.#renderFaults(openIncidents.filter((incident) => isFault(incident.condition)));
      this.#mergeNewestPage(page);
      await this.#updateOpenRows(new Map(openIncidents.map((incident) => [getIncidentPath(incident), incident])));
    } catch (error) {
      if (list === this.#list) this.#error.textContent = `Cannot list incidents: ${describeError(error)}.`;
    } finally {
      list.isRefreshing = false;
    }
  }

  #mergeNewestPage({ incidents, before }) {
    const list = this.#list;
    const lastPath = incidents.length && getIncidentPath(incidents.at(-1));
    if (before && !list.rows.has(lastPath) && !list.pending.has(lastPath)) {
      // More than one page is new. It will replace the rows, so that the list has no gap.
      list.pending.clear();
      list.replacementCursor = before;
    }
    for (const incident of incidents) {
      const path = getIncidentPath(incident);
      list.rows.get(path)?.update(incident);
      if (list.replacementCursor || !list.rows.has(path)) list.pending.set(path, incident);
    }
    list.isLoaded = true;
    const isHovered = matchMedia("(hover: hover)").matches && this.#grid.matches(":hover");
    const isInUse = scrollY > 0 || isHovered || this.#grid.contains(document.activeElement);
    if (!list.rows.size || !isInUse) this.#insertPending();
    this.#renderRows();
  }

  /** An open incident may be older than the newest page. */
  async #updateOpenRows(openIncidents) {
    for (const [path, row] of [...this.#list.rows]) {
      if (!isOpen(row.incident)) continue;
      // If the request fails, the row is unchanged and the next refresh retries.
      row.update(openIncidents.get(path) ?? (await getJson(path).catch(() => row.incident)));
    }
  }

  #insertPending() {
    const list = this.#list;
    if (list.replacementCursor) {
      Object.assign(list, { rows: new Map(), before: list.replacementCursor, replacementCursor: null });
    }
    this.#addRows(list.pending.values());
    list.pending.clear();
  }

  #showPending() {
    this.#insertPending();
    this.#renderRows();
    this.#grid.firstElementChild.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  #addRows(incidents) {
    for (const incident of incidents) {
      const path = getIncidentPath(incident);
      if (!this.#list.rows.has(path)) this.#list.rows.set(path, new IncidentRow(incident));
    }
  }

  async #loadOlder() {
    const list = this.#list;
    const { before } = list;
    this.#moreError.textContent = "";
    try {
      const page = await this.#fetchPage({ before });
      if (list !== this.#list || list.before !== before) return;
      const rowCount = list.rows.size;
      list.before = page.before;
      this.#addRows(page.incidents);
      this.#renderRows();
      this.#grid.children[rowCount]?.focus();
    } catch (error) {
      this.#moreError.textContent = `Cannot load older incidents: ${describeError(error)}.`;
    }
  }

  #renderRows() {
    const { rows, pending, before, query, isLoaded, replacementCursor } = this.#list;
    const sortedRows = [...rows.values()].sort((a, b) => b.incident.utc - a.incident.utc);
    reconcileChildren(
      this.#grid,
      sortedRows.map((row) => row.node),
    );
    this.#emptyMessage.hidden = !isLoaded || rows.size > 0;
    this.#emptyMessage.textContent = query ? "No incident matches these filters." : "No incidents yet.";
    this.#moreButton.hidden = !before;
    this.#newButton.hidden = !pending.size;
    const countText = replacementCursor ? "new incidents" : formatCount(pending.size, "new incident");
    this.#newButton.textContent = `Show ${countText}`;
  }

  #renderFaults(faults) {
    this.#list.faults = faults;
    this.#faultRows = new Map(
      faults.map((fault) => {
        const path = getIncidentPath(fault);
        return [path, this.#faultRows.get(path) ?? new IncidentRow(fault)];
      }),
    );
    reconcileChildren(
      this.#faultGrid,
      [...this.#faultRows.values()].map((row) => row.node),
    );
    this.#faults.hidden = !faults.length;
  }
}
