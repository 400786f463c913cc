// Light or dark: the system's choice, until the reader makes another. Runs before the first paint.
"use strict";

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme(chosen) {
  document.documentElement.dataset.theme = chosen ?? (systemDark.matches ? "dark" : "light");
  dispatchEvent(new Event("themechange"));
}

// Storage throws where a browser forbids it. The choice then lasts as long as the page.
function storedTheme() {
  try {
    return localStorage.getItem("flow-theme");
  } catch {
    return null;
  }
}

function switchTheme() {
  const chosen = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  applyTheme(chosen);
  try {
    localStorage.setItem("flow-theme", chosen);
  } catch {}
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

systemDark.addEventListener("change", () => applyTheme(storedTheme()));
applyTheme(storedTheme());
