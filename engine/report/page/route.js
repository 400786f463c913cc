// The address holds all of a view's state, as #/view?name=value, so that any view can be shared.
"use strict";

/** The address whose view is complete on the page. */
var drawnAddress = null;

function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view: view || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

function address(view, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== ""));
  return `#/${view === "overview" ? "" : view}${query.size ? `?${query}` : ""}`;
}

function addressWith(changes) {
  const { view, params } = currentRoute();
  return address(view, { ...params, ...changes });
}

/** Notes a change that the view has already drawn. */
function remember(changes) {
  history.replaceState(null, "", addressWith(changes));
  drawnAddress = location.hash;
}

/** Draws the view again with these changes, as a step that Back undoes. */
function go(changes) {
  location.hash = addressWith(changes);
}

function runLink(id, text = id) {
  return h("a", { href: address("run", { id }) }, text);
}
