// The buttons of the pen.

export function attachTools(viewer) {
  const tools = viewer.root.querySelector(".tools");
  tools.onclick = ({ target }) => {
    const { pen } = viewer;
    const button = target.closest("button");
    if (!button) return;
    const { tool, ink } = button.dataset;
    if (tool) pen.choose(tool);
    if (ink) {
      pen.ink = Number(ink);
      if (pen.tool !== "polygon") pen.choose("brush");
    }
    if (button.matches(".undo")) pen.undo();
    if (button.matches(".clear")) pen.clear();
    if (button.matches(".sharpen")) pen.sharpen();
    viewer.redraw();
  };
  tools.querySelector(".size input").oninput = ({ target }) => {
    viewer.pen.size = target.valueAsNumber;
  };
}

export function updateTools(root, pen) {
  const part = (selector) => root.querySelector(selector);
  part(".tools").hidden = !pen;
  part(".hint").hidden = !pen?.hint;
  if (!pen) return;
  const { tools, inks } = pen.settings;
  part(".hint").textContent = pen.hint;
  for (const button of root.querySelectorAll("[data-tool]")) {
    button.hidden = !tools.includes(button.dataset.tool);
    button.ariaPressed = String(button.dataset.tool === pen.tool);
  }
  part(".size").hidden = !pen.paints;
  part(".size input").value = pen.size;
  part(".undo").disabled = !pen.canUndo;
  part(".clear").hidden = !tools.includes("clear");
  part(".sharpen").hidden = !tools.includes("sharpen");
  part(".inks").hidden = inks.length < 2;
  if (!part(".inks button")) part(".inks").append(...inks.map(inkButton));
  for (const button of part(".inks").children) {
    const number = Number(button.dataset.ink);
    button.ariaPressed = String(number === pen.ink && pen.tool !== "move" && pen.tool !== "eraser");
    button.firstChild.style.background = inks[number].colour;
  }
}

function inkButton({ name }, number) {
  const button = document.createElement("button");
  button.dataset.ink = number;
  button.append(document.createElement("i"), name);
  return button;
}
