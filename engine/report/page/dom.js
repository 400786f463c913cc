// Builds elements. Strings always become text nodes, so no name or log can turn into markup.
"use strict";

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node || (typeof child === "string" && child)) node.append(child);
  }
  return node;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.classList.add(...classes.filter(Boolean));
  return fill(node, rest);
}

/** h("a.quiet", {href}, "text", child): children that are neither nodes nor text are left out. */
function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

function svg(selector, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);
}

/** Looks a user's name up in parsed JSON, where `constructor` is no answer. */
function own(object, key) {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

function unique(values) {
  return [...new Set(values)];
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

/** Whether every word of the query is somewhere in the text. */
function matches(text, query) {
  const folded = text.toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => folded.includes(word));
}
