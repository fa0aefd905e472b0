// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.

/** `createElement("p.note", {title}, "text", child)`. Properties with a dash, and `role`, are set as attributes. */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const createButton = (text, onclick, properties) =>
  createElement("button", { type: "button", onclick, ...properties }, text);

const NAME_SUFFIX_LENGTH = 8;

/** A stream's or tag's name. On overflow it is elided in the middle, as names often differ at the end. */
export function createName(text) {
  const graphemes = Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment);
  const splitIndex = graphemes.length - NAME_SUFFIX_LENGTH;
  const parts = splitIndex > 2 ? [graphemes.slice(0, splitIndex), graphemes.slice(splitIndex)] : [graphemes];
  return createElement("bdi.name", { title: text }, ...parts.map((part) => createElement("span", {}, part.join(""))));
}

export function createSwatch(color) {
  const node = createElement("span.swatch");
  node.style.background = color;
  return node;
}

/** An image in a fixed-ratio container, which stays empty if `src` is missing or fails to load. */
export function createThumbnail(src) {
  const onerror = (event) => event.target.remove();
  return createElement("span.frame", {}, src && createElement("img", { loading: "lazy", alt: "", onerror, src }));
}

/** Rebuild only when `content` has changed, so that focus and selected text survive an update. */
export function renderIfChanged(node, content, buildChildren) {
  const key = JSON.stringify(content);
  if (node.contentKey === key) return;
  node.contentKey = key;
  node.replaceChildren(...buildChildren().filter(Boolean));
}

/** Set the children of `parent` to `children` with a minimum of moves, preserving focus. */
export function reconcileChildren(parent, children) {
  const retained = new Set(children);
  const focused = document.activeElement;
  for (const child of [...parent.children]) if (!retained.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

/** Render the first `count` items, followed by a button that renders the next page. */
export function paginate(items, count, render) {
  const nodes = items.slice(0, count).map(render);
  if (items.length <= count) return nodes;
  const moreButton = createButton(
    `Show more (${items.length - count})`,
    () => {
      const added = paginate(items.slice(count), count * 4, render);
      moreButton.replaceWith(...added);
      added[0].focus();
    },
    { className: "more" },
  );
  return [...nodes, moreButton];
}
