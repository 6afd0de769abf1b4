// Builders for the page. Text from a run is only ever set as a text node.
"use strict";
/* exported element, button, shape, byId, definitions */

/** @typedef {[string, (string | Node)[]]} Fact A name, and the lines that stand beside it. */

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
 * @param {string} text
 * @param {() => void} action
 */
function button(text, action) {
  return Object.assign(element("button", "", text), { type: "button", onclick: action });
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
 * @param {Fact[]} facts
 * @returns {HTMLElement}
 */
function definitions(facts) {
  const list = element("dl", "");
  for (const [name, values] of facts) {
    list.append(element("dt", "", name));
    for (const value of values) list.appendChild(element("dd", "", value)).dataset.fact = name;
  }
  return list;
}
