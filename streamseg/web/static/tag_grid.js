// One page of a stream's tags, with its search, sort and paging controls. The server does all three.
import { describeError } from "streamseg/api.js";
import { createButton, createElement, reconcileChildren, renderIfChanged } from "streamseg/dom.js";
import { formatCount } from "streamseg/format.js";
import { getTags } from "streamseg/tag_parts.js";

const PAGE_SIZE = 60;
const SEARCH_DEBOUNCE_MILLISECONDS = 150;
const SORT_TITLES = { count: "Most frequent", air_time: "Most air time", recency: "Most recent" };

/** `createCard(tag)` returns an object with `node` and `update(tag)`. */
export class TagGrid {
  #cards = new Map();
  #requestCount = 0;
  #searchTimer;
  #grid = createElement("div.cards");
  #message = createElement("p.quiet", { role: "status" });
  #range = createElement("span.quiet");
  #foldButton = createButton("", () => this.#changeQuery({ fold: !this.query.fold }), { hidden: true });
  #previousButton = createButton("Previous", () => this.#changePage(-1));
  #nextButton = createButton("Next", () => this.#changePage(1));
  #pager = createElement("div.pager", { hidden: true }, this.#previousButton, this.#range, this.#nextButton);

  constructor(stream, query, { createCard, onLoad, excludedId }) {
    Object.assign(this, { stream, createCard, onLoad, excludedId });
    this.query = { sort: "count", text: "", fold: true, offset: 0, ...query };
    const search = createElement("input", {
      type: "search",
      placeholder: "Name or id",
      "aria-label": "Search tags",
      value: this.query.text,
      oninput: () => {
        clearTimeout(this.#searchTimer);
        this.#searchTimer = setTimeout(() => this.#changeQuery({ text: search.value }), SEARCH_DEBOUNCE_MILLISECONDS);
      },
    });
    const sort = createElement(
      "select",
      { "aria-label": "Sort by", onchange: () => this.#changeQuery({ sort: sort.value }) },
      ...Object.entries(SORT_TITLES).map(
        ([value, title]) => new Option(title, value, false, value === this.query.sort),
      ),
    );
    const toolbar = createElement("div.toolbar", {}, search, sort, this.#foldButton);
    this.node = createElement("div.tag-grid", {}, toolbar, this.#message, this.#grid, this.#pager);
    this.load();
  }

  #changeQuery(changes) {
    Object.assign(this.query, { offset: 0 }, changes);
    return this.load();
  }

  async #changePage(direction) {
    await this.#changeQuery({ offset: Math.max(0, this.query.offset + direction * PAGE_SIZE) });
    this.node.scrollIntoView();
  }

  /** Loads new totals. While the pointer or the focus is on the cards, none is moved or removed. */
  refresh() {
    if (!this.node.ariaBusy) this.load({ isRefresh: true });
  }

  async load({ isRefresh } = {}) {
    const requestNumber = ++this.#requestCount;
    const { text, fold } = this.query;
    this.node.ariaBusy = "true";
    const query = { ...this.query, fold: fold && !text.trim(), limit: PAGE_SIZE };
    const response = await getTags(this.stream, query).catch((error) => ({ error }));
    if (requestNumber !== this.#requestCount) return;
    this.node.ariaBusy = null;
    if (response.error) return this.#showMessage(`Tags not loaded: ${describeError(response.error)}`);
    if (!response.tags.length && query.offset) return this.#changeQuery({});
    this.#renderCards(response.tags, isRefresh && this.#grid.matches(":hover, :focus-within"));
    this.#renderControls(response, query);
    this.onLoad?.(response);
  }

  #showMessage(text) {
    renderIfChanged(this.#message, text, () => [text]);
  }

  #renderCards(tags, keepsOrder) {
    const cards = new Map(keepsOrder ? this.#cards : []);
    for (const tag of tags.filter(({ id }) => id !== this.excludedId)) {
      if (!cards.has(tag.id) && cards.size >= PAGE_SIZE) continue;
      cards.set(tag.id, this.#cards.get(tag.id) ?? this.createCard(tag));
      cards.get(tag.id).update(tag);
    }
    this.#cards = cards;
    reconcileChildren(
      this.#grid,
      Array.from(cards.values(), ({ node }) => node),
    );
  }

  #renderControls({ tags, total, one_off_count }, { text, fold, offset }) {
    const foldText = `${fold ? "Show" : "Hide"} ${formatCount(one_off_count, "one-off")}`;
    renderIfChanged(this.#foldButton, foldText, () => [foldText]);
    this.#foldButton.hidden = !one_off_count || Boolean(text.trim());
    this.#pager.hidden = total <= PAGE_SIZE;
    this.#previousButton.disabled = !offset;
    this.#nextButton.disabled = offset + PAGE_SIZE >= total;
    this.#range.textContent = `${offset + 1}–${offset + tags.length} of ${total.toLocaleString("en")}`;
    const emptyText = text ? "No tag matches." : fold && one_off_count ? "Only one-offs so far." : "No tags to show.";
    this.#showMessage(this.#cards.size ? "" : emptyText);
  }
}
