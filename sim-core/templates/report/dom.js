// Builders for the page. Text from a run is only ever set as a text node.
"use strict";
/* exported element, shape, byId, definitions */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @returns {SVGElement}
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {[string, string[]][]} facts
 * @returns {HTMLElement}
 */
function definitions(facts) {
  const items = facts.flatMap(([name, values]) => [
    element("dt", "", name),
    ...values.map((value) => element("dd", name, value)),
  ]);
  return element("dl", "", ...items);
}
