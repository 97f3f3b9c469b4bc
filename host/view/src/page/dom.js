// Building the page. Text only ever becomes a text node, so no value can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * An attribute that starts with `on` is a listener, and one that starts with `--` is a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | EventListener>} attributes
 * @param {...Child} children
 */
export function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => (child ? [child] : []));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function fieldById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Gives a container new children, unless they are the same. A running job redraws the page under the
 * user's hands, so focus and scrolling carry over to the elements with the same `data-key`.
 * @param {HTMLElement} container
 * @param {...Child} children
 */
export function fill(container, ...children) {
  const next = make("div", {}, ...children).childNodes;
  const old = container.childNodes;
  if (next.length === old.length && [...next].every((node, at) => node.isEqualNode(old[at]))) return;
  const [focused, top] = [document.activeElement, container.scrollTop];
  const before = new Map(keyed(container).map((it) => [it.dataset.key, { it, top: it.scrollTop }]));
  container.replaceChildren(...next);
  container.scrollTop = top;
  for (const element of keyed(container)) {
    const earlier = before.get(element.dataset.key);
    if (earlier?.top) element.scrollTop = earlier.top;
    if (earlier && earlier.it === focused) element.focus({ preventScroll: true });
  }
}

/** @param {HTMLElement} container */
function keyed(container) {
  return /** @type {HTMLElement[]} */ ([...container.querySelectorAll("[data-key]")]);
}

/**
 * Makes a group of buttons one stop for the Tab key, within which the arrow keys, Home and End move.
 * @param {HTMLElement} group
 * @param {string} back
 * @param {string} forward
 */
export function withArrows(group, back, forward) {
  const buttons = [...group.querySelectorAll("button")];
  buttons.forEach((button, at) => (button.tabIndex = at === 0 ? 0 : -1));
  group.addEventListener("keydown", (event) => {
    const at = buttons.findIndex((button) => button === event.target);
    const to = { [back]: at - 1, [forward]: at + 1, Home: 0, End: buttons.length - 1 }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    buttons[to]?.focus();
  });
  // Tab leaves from wherever the focus is, and does not stop at the first button on its way.
  group.addEventListener("focusin", () => buttons[0] && (buttons[0].tabIndex = -1));
  group.addEventListener("focusout", () => buttons[0] && (buttons[0].tabIndex = 0));
  return group;
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/**
 * `1 row`, `2 rows`.
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Only none is 0%, and only all is 100%.
 * @param {number} share
 */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`;
}

/**
 * The length of a bar, which can be seen however small its part is.
 * @param {number} part
 * @param {number} whole
 */
export function barLength(part, whole) {
  return part > 0 ? `max(2px, ${(100 * part) / whole}%)` : "0%";
}
