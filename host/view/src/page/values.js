// A value in the form in which people read it.

/** @import { Entry, Shown } from "./api.js" */
import { make } from "./dom.js";

const FENCED = /^( {0,3}(`{3,}|~{3,}).*\n[^]*?\n {0,3}\2[`~]*[ \t\r]*)(?:\n|$)/gm;
/** Looking for fences can take quadratic time, so a longer text stays plain. */
const MOST_FENCED_CHARS = 100_000;

/**
 * @param {Shown} value
 * @returns {HTMLElement}
 */
export function shown(value) {
  switch (value.kind) {
    case "null":
      return make("span", { class: "null" }, "null");
    case "plain":
    case "remark":
      return make("span", { class: value.kind }, value.content);
    case "text":
      return text(value.content);
    case "image":
      return image(value.content);
    case "code":
      return make("div", {}, label(value.content.language), make("pre", {}, visible(value.content.text)));
    case "chat":
      return make("div", { class: "chat" }, ...value.content.map(message));
    case "scores":
      return make("div", { class: "scores" }, ...value.content.map(score));
    case "verdict":
      return make("div", {}, verdict(value.content.verdict), entries(value.content.details));
    case "list":
      return make("ol", { start: 0 }, ...value.content.map((item) => make("li", {}, shown(item))));
    case "object":
      return entries(value.content);
  }
}

/** @param {string} word */
export function verdict(word) {
  return make("span", { class: `badge ${word}` }, word);
}

/**
 * The server lets only a file of the dataset or a `data:` URI be an image.
 * @param {string} source
 */
export function image(source) {
  if (source.startsWith("data:")) return make("img", { src: source, alt: "An embedded image" });
  const src = source.split("/").map(encodeURIComponent).join("/");
  return make("img", { src, alt: source, title: source, loading: "lazy" });
}

/**
 * Words for a text in which there is nothing to see.
 * @param {string} text
 */
export function blankness(text) {
  return text.trim() ? null : text ? "blank text" : "empty text";
}

/**
 * Control characters become their pictures, such as ␛, since a browser hides some of them.
 * @param {string} text
 */
export function visible(text) {
  const picture = (/** @type {string} */ control) =>
    control < " " ? String.fromCharCode(0x2400 + control.charCodeAt(0)) : control;
  return text.replace(/(?![\t\n]|\r\n)\p{Cc}/gu, picture);
}

/** @param {string} words */
function label(words) {
  return make("div", { class: "label" }, words);
}

/**
 * Fenced code is set as code. Its fences stay, since they are part of the value.
 * @param {string} stored
 */
function text(stored) {
  const [blank, content] = [blankness(stored), visible(stored)];
  if (blank) return make("span", { class: "remark" }, blank);
  const whole = make("div", { class: "text" });
  let end = 0;
  for (const block of content.length > MOST_FENCED_CHARS ? [] : content.matchAll(FENCED)) {
    whole.append(content.slice(end, block.index), make("pre", {}, block[1]));
    end = block.index + block[0].length;
  }
  whole.append(content.slice(end));
  return whole;
}

/** @param {{role: string, parts: Entry[]}} message */
function message({ role, parts }) {
  const isAside = ["system", "developer", "tool"].includes(role);
  const side = ["user", "human"].includes(role) ? "asking" : isAside ? "aside" : "answering";
  const content = parts.map(({ name, value }) =>
    name ? make("div", { class: "part" }, label(name), shown(value)) : make("div", {}, shown(value)),
  );
  return make("div", { class: `message ${side}` }, label(role), ...content);
}

/** @param {{name: string, score: string, reason: string}} rubric */
function score({ name, score, reason }) {
  return make("div", {}, `${name} `, make("span", { class: "badge score" }, score), text(reason));
}

/**
 * A value with parts goes under its name, so that deep ones do not run out of width.
 * @param {Entry[]} members
 */
function entries(members) {
  const list = make("dl", {});
  for (const { name, value } of members) {
    const isNested = ["object", "list", "chat", "verdict", "code"].includes(value.kind);
    list.append(make("dt", {}, name), make("dd", isNested ? { class: "nested" } : {}, shown(value)));
  }
  return list;
}
