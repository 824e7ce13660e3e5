const search = document.getElementById("search");
const links = document.querySelectorAll("nav a");

// A node stays when its title or one of its rules holds every word; unless it is the title, only those rules stay.
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
  document.querySelectorAll("section").forEach((section, index) => {
    const title = section.querySelector("h2").textContent;
    for (const rule of section.querySelectorAll("details")) rule.hidden = !matches(`${title} ${rule.textContent}`);
    section.hidden = links[index].hidden = !matches(title) && !section.querySelector("details:not([hidden])");
  });
  document.getElementById("nothing").hidden = Boolean(document.querySelector("section:not([hidden])"));
}

function revealLinkedRule() {
  const rule = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (rule?.tagName !== "DETAILS") return;
  rule.hidden = false;
  rule.open = true;
  rule.scrollIntoView();
}

function switchTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

search.addEventListener("input", filter);
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", revealLinkedRule);
filter();
revealLinkedRule();
