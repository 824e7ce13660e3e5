// In the head, so that the page never flashes in the other theme.
{
  const root = document.documentElement;
  root.classList.add("scripted");
  try {
    root.dataset.theme = localStorage.getItem("mprules-theme") ?? "";
  } catch {
    // Storage is refused in some frames; the system's theme then holds.
  }
}
