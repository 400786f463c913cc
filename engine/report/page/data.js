// Loads data when a view asks for it. Each data file is a script that calls flowData once.
"use strict";

/** Something that the reader can act on: shown as a message, and no fault of the page. */
class Unavailable extends Error {}

const scripts = new Map();

function flowData(value) {
  document.currentScript.value = value;
}

function loadScript(src) {
  if (!scripts.has(src)) {
    scripts.set(src, new Promise((resolve, reject) => {
      const script = h("script", {
        src,
        onload: () => {
          learnUnits(script.value?.units);
          resolve(script.value);
        },
        onerror: () => {
          scripts.delete(src);
          reject(new Unavailable(`${src.split("?")[0]} is missing. Reload the page, or run "flow report" again.`));
        },
      });
      document.head.append(script);
    }));
  }
  return scripts.get(src);
}

// The query keeps a static host's cache from serving yesterday's file.
const opened = Date.now();

function loadData(name, version = opened) {
  return loadScript(`data/${name}.js?v=${version}`);
}

/** Every run, oldest first, and by id. */
async function loadRuns() {
  const index = await loadData("runs");
  index.byId ??= new Map(index.runs.map((run, order) => [run.id, Object.assign(run, { order })]));
  return index;
}

async function loadRunPart(id, part) {
  const head = (await loadRuns()).byId.get(id);
  if (!head) throw new Unavailable(`There is no run ${id} in these results. Retention may have removed it.`);
  return loadData(`runs/${encodeURIComponent(id)}/${part}`, head.version);
}
