// Zoom and search. Every box is an <svg> that knows its place in the whole graph, from 0 to 1.
const boxes = [...document.querySelectorAll(".box")].map((node) => ({
  node,
  left: Number(node.dataset.left),
  width: Number(node.dataset.width),
  depth: Number(node.dataset.depth),
  name: node.querySelector("text").textContent,
}));
const SLACK = 1e-9;
const within = (inner, outer) =>
  inner.left >= outer.left - SLACK && inner.left + inner.width <= outer.left + outer.width + SLACK;

function zoom(target) {
  for (const box of boxes) {
    const isCaller = box.depth < target.depth && within(target, box);
    const isCallee = box.depth >= target.depth && within(box, target);
    box.node.style.display = isCaller || isCallee ? "" : "none";
    box.node.classList.toggle("caller", isCaller);
    box.node.setAttribute("x", isCaller ? 0 : `${(100 * (box.left - target.left)) / target.width}%`);
    box.node.setAttribute("width", isCaller ? "100%" : `${(100 * box.width) / target.width}%`);
  }
}

function search(text) {
  const wanted = text.toLowerCase();
  let covered = 0;
  let reached = 0;
  // Boxes are in order of their left edges, callers first, so a match within a match adds nothing.
  for (const box of boxes) {
    const matches = wanted !== "" && box.depth > 0 && box.name.toLowerCase().includes(wanted);
    box.node.classList.toggle("match", matches);
    if (matches && box.left >= reached - SLACK) {
      covered += box.width;
      reached = box.left + box.width;
    }
  }
  document.getElementById("search").textContent = wanted
    ? `${text}: ${(100 * covered).toFixed(1)}%`
    : "Search";
}

const ask = () => search(prompt("Find functions whose name holds") ?? "");
document.getElementById("search").addEventListener("click", ask);
addEventListener("keydown", (event) => {
  if (event.key === "/") ask();
  if (event.key === "Escape") {
    search("");
    zoom(boxes[0]);
  }
});
for (const box of boxes) {
  box.node.addEventListener("click", () => zoom(box));
  box.node.addEventListener("mouseover", () => {
    document.getElementById("details").textContent = box.node.querySelector("title").textContent;
  });
}
