// The page's controls. rewrite/view/scenes.py makes the data.
"use strict";

const byId = (id) => document.getElementById(id);
const { nodes, scenes } = JSON.parse(byId("data").textContent);
const SMALLEST_FIT = 0.45, MOST_DRAWN = 300, KEY_STEP = 80;
const view = new Viewport(byId("canvas"));
let scene, programs, sheet, chosen, keys, picture, lastFound;

function element(parent, tag, text, style) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (style) made.className = style;
  parent.append(made);
  return made;
}

function showScene(index) {
  scene = scenes[index];
  programs = scene.columns.map((column) => new Program(column, nodes));
  buttons.forEach((button, i) => button.setAttribute("aria-current", i === index));
  byId("heading").textContent = scene.title;
  byId("notes").replaceChildren();
  for (const note of scene.notes) element(byId("notes"), "div", note);
  showRules(scene.rules ?? []);
  const marks = new Set(programs.flatMap((program) => Object.values(program.marks)));
  for (const entry of byId("legend").children) {
    entry.hidden = entry.className !== "fold" && !marks.has(entry.className);
  }
  byId("found").textContent = "";
  lastFound = undefined;
  showSheet(0);
}

function showRules(rules) {
  byId("rules").hidden = !rules.length;
  byId("texts").replaceChildren();
  for (const { place, text } of rules) {
    element(byId("texts"), "div", place, "place");
    element(byId("texts"), "pre", text);
  }
}

function showSheet(index) {
  const count = scene.sheets.length;
  sheet = index;
  keys = firstKeys(programs, scene.sheets[sheet]);
  if (!keys.size && !scene.tally) {  // There is no change to look at, so show how each begins.
    for (const program of programs) {
      for (const key of program.opening(program.order, keys)) keys.add(key);
    }
  }
  byId("sheets").hidden = count < 2;
  byId("sheet").textContent = `sheet ${sheet + 1} of ${count}`;
  byId("earlier").disabled = sheet === 0;
  byId("later").disabled = sheet === count - 1;
  byId("refold").disabled = byId("details").hidden = true;
  chosen = undefined;
  draw();
  view.fit(SMALLEST_FIT);
}

function draw() {
  picture = drawing(programs, keys, scene.links, (program, box) => {
    if (box.node) choose(box.node);
    else reveal(program.opening(box.members, keys));
    remember();
  });
  view.show(picture);
  markChosen();
}

function boxesOf(key) {
  return picture.svg.querySelectorAll(`[data-key="${key}"]`);
}

/** Layout slows down as a picture grows, so at some point what was opened first is folded. */
function reveal(more) {
  for (const key of more) keys.add(key);
  const own = new Set(scene.sheets[sheet]);
  for (const key of keys) if (keys.size > MOST_DRAWN && !own.has(key)) keys.delete(key);
  byId("refold").disabled = false;
  draw();
  for (const box of [...boxesOf(more[0])].slice(0, 1)) view.centreOn(box);
}

function markChosen() {
  for (const box of picture.svg.querySelectorAll(".chosen")) box.classList.remove("chosen");
  for (const box of chosen ? boxesOf(chosen.key) : []) box.classList.add("chosen");
}

function choose(node) {
  chosen = node;
  markChosen();
  byId("details").hidden = !node;
  if (!node) return;
  const transfers = (scene.links ?? [])
    .filter(([from, to]) => from === node.key || to === node.key)
    .map(([from, to, label]) => from === node.key
      ? `sends ${label} to ${homeOf(to)}` : `receives ${label} from ${homeOf(from)}`);
  const lines = [...scene.details?.[node.key] ?? [], ...transfers, ...node.types ?? []];
  byId("details").textContent = [node.text, ...lines].join("\n    ");
}

function homeOf(key) {
  return programs.find((program) => program.places.has(key)).title;
}

/** In program order. What is only in the later picture follows the last op that is in both. */
function allNodes() {
  if (scene.links) return programs.flatMap((program) => program.nodes);
  const [before, after] = programs, ranks = new Map(before.nodes.map((node, i) => [node, i]));
  let rank = -1;
  for (const node of after.nodes) {
    if (before.places.has(node.key)) rank = before.places.get(node.key);
    if (!ranks.has(node)) ranks.set(node, rank + 0.5);
  }
  // A new op takes the place of the removed ones that wrote its results.
  const writers = new Map(before.nodes.map((node, i) => [node.name, i]));
  for (const node of after.nodes.filter(({ key }) => !before.places.has(key))) {
    if (node.name && writers.has(node.name)) ranks.set(node, writers.get(node.name) + 0.25);
  }
  return [...ranks.keys()].sort((one, other) => ranks.get(one) - ranks.get(other));
}

function goTo(node) {
  choose(node);
  if (keys.has(node.key)) for (const box of [...boxesOf(node.key)].slice(0, 1)) view.centreOn(box);
  else reveal([node.key, ...firstKeys(programs, [node.key])]);
}

/** Each press of Enter goes to the next node that holds the text, and with Shift to the last. */
function find(text, step) {
  const wanted = text.toLowerCase(), hits = new Map();
  for (const node of wanted ? allNodes() : []) {
    if (node.text.toLowerCase().includes(wanted)) hits.set(node.key, node);
  }
  const from = lastFound?.text === text ? lastFound.index : step > 0 ? -1 : 0;
  const index = (from + step + hits.size) % hits.size;
  lastFound = { text, index };
  byId("found").textContent = hits.size ? `${index + 1} of ${hits.size}` : wanted && "not found";
  if (!hits.size) return;
  const node = [...hits.values()][index];
  const holder = scene.sheets.findIndex((some) => some.includes(node.key));
  if (holder >= 0 && !keys.has(node.key)) showSheet(holder);
  goTo(node);
}

/** The URL has the view, so that Back, a reload and a link all lead to it. */
function address() {
  const place = { view: scenes.indexOf(scene) + 1, title: scene.title, sheet: sheet + 1 };
  return `#${new URLSearchParams(chosen ? { ...place, op: chosen.key } : place)}`;
}

function remember() {
  const hasHistory = location.protocol !== "about:";  // A notebook's frame has none.
  if (hasHistory && address() !== shownAddress) history.pushState(null, "", address());
  shownAddress = address();
}

function recall() {
  const asked = new URLSearchParams(location.hash.slice(1)), title = asked.get("title");
  const number = (name, count) => Math.max(1, Math.min(count, parseInt(asked.get(name)) || 1)) - 1;
  let index = number("view", scenes.length);
  if (title && scenes[index].title !== title) {  // The page may have been written anew.
    index = Math.max(0, scenes.findIndex((each) => each.title === title));
  }
  if (scenes[index] !== scene) showScene(index);
  const wanted = number("sheet", scene.sheets.length);
  if (wanted !== sheet) showSheet(wanted);
  const node = allNodes().findLast(({ key }) => `${key}` === asked.get("op"));
  if (node) goTo(node);
  else choose(undefined);
  shownAddress = address();
}

function then(action) {
  return (event) => {
    action(event);
    remember();
  };
}

let shownAddress;
const buttons = scenes.map(({ group, title, tally }, index) => {
  if (group !== scenes[index - 1]?.group) element(byId("scenes"), "h3", group);
  const button = element(byId("scenes"), "button", "");
  element(button, "span", title).title = title;
  for (const mark of ["removed", "added", "changed"]) {
    if (tally?.[mark]) element(button, "span", SIGNS[mark].trim() + tally[mark], mark);
  }
  button.addEventListener("click", then(() => showScene(index)));
  return button;
});
const actions = {
  earlier: () => sheet > 0 && showSheet(sheet - 1),
  later: () => sheet + 1 < scene.sheets.length && showSheet(sheet + 1),
  refold: () => showSheet(sheet),
  smaller: () => view.zoomBy(1 / 1.25),
  larger: () => view.zoomBy(1.25),
  fit: () => view.fit(),
};
const shortcuts = {
  "[": actions.earlier, "]": actions.later, "-": actions.smaller, "+": actions.larger,
  "=": actions.larger, 0: actions.fit, f: actions.fit, 1: () => view.zoomBy(1 / view.zoom),
  ArrowLeft: () => view.pan(KEY_STEP, 0), ArrowRight: () => view.pan(-KEY_STEP, 0),
  ArrowUp: () => view.pan(0, KEY_STEP), ArrowDown: () => view.pan(0, -KEY_STEP),
  "/": () => byId("find").select(), Escape: () => choose(undefined),
};
for (const [id, action] of Object.entries(actions)) {
  byId(id).addEventListener("click", then(action));
}
document.addEventListener("keydown", then((event) => {
  if (event.target === byId("find")) {
    if (event.key === "Enter") find(event.target.value, event.shiftKey ? -1 : 1);
    if (event.key === "Escape") byId("canvas").focus();
  } else if (Object.hasOwn(shortcuts, event.key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    shortcuts[event.key]();
  }
}));
window.addEventListener("popstate", recall);
document.querySelector("nav").hidden = scenes.length < 2;
recall();
