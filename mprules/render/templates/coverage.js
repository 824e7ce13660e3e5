// The page shows the section that its address names or, during a search, the matching rows of all.

const root = document.documentElement;
const [search, count, menu, theme] = ["search", "count", "menu", "theme"].map((id) => document.getElementById(id));
const sections = [...document.querySelectorAll("section")];
const links = sections.map((section) => document.querySelector(`nav a[href="#${CSS.escape(section.id)}"]`));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let hits = [];
let position = 0;

/** What the address names. For a rule that is gone, that is its node; for anything else, the overview. */
function addressed() {
  let id = location.hash.slice(1);
  try {
    id = decodeURIComponent(id);
  } catch {
    // A stray percent sign: take the address as it is.
  }
  const places = [...document.querySelectorAll("section, details")];
  for (const parts = id.split("-", 8); parts.length; parts.pop()) {
    const wanted = parts.join("-");
    if (wanted === "node") break;
    const found = places.find((each) => each.id === wanted) ?? places.find((each) => each.id.startsWith(`${wanted}-`));
    if (found) return found;
  }
  return sections[0];
}

function showAddressed() {
  const target = addressed();
  const shown = target.closest("section");
  sections.forEach((section, index) => {
    section.classList.toggle("current", section === shown);
    links[index].ariaCurrent = section === shown ? "page" : null;
  });
  links[sections.indexOf(shown)].scrollIntoView({ block: "nearest" });
  if (target === shown) return scrollTo(0, 0);
  target.open = true;
  target.scrollIntoView();
}

function showHit(index) {
  hits[position]?.classList.remove("current");
  position = hits.length && (index + hits.length) % hits.length;
  const unit = Object.assign(document.createElement("span"), { textContent: hits.length === 1 ? " match" : " matches" });
  count.replaceChildren(hits.length ? `${position + 1} of ${hits.length}` : "0", unit);
  hits[position]?.classList.add("current");
  hits[position]?.scrollIntoView({ block: "center" });
}

function update() {
  const words = search.value.split(/\s+/).filter(Boolean);
  clearFilter();
  root.classList.toggle("searching", words.length > 0);
  hits = words.length ? filter(words) : [];
  sections.forEach((section, index) => links[index].classList.toggle("unmatched", section.matches(".node.unmatched")));
  document.getElementById("nothing").hidden = !words.length || hits.length > 0;
  count.textContent = "";
  if (words.length) showHit(0);
  else showAddressed();
}

/** A link ends the search, and going back brings it back. */
function arrive() {
  search.value = history.state?.search ?? "";
  menu.ariaExpanded = "false";
  update();
}

const isDark = () => root.dataset.theme === "dark" || (root.dataset.theme !== "light" && systemIsDark.matches);
const labelTheme = () => (theme.textContent = isDark() ? "Light" : "Dark");

theme.addEventListener("click", () => {
  root.dataset.theme = isDark() ? "light" : "dark";
  labelTheme();
  try {
    localStorage.setItem("mprules-theme", root.dataset.theme);
  } catch {
    // Without storage, the choice lasts for this visit.
  }
});
systemIsDark.addEventListener("change", labelTheme);
menu.addEventListener("click", () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true")));
search.addEventListener("input", update);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && hits.length) showHit(position + (event.shiftKey ? -1 : 1));
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") menu.ariaExpanded = "false";
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState({ search: search.value }, "");
  history.pushState(null, "", link.href);
  arrive();
});
addEventListener("popstate", arrive);
history.scrollRestoration = "manual";
labelTheme();
arrive();
