// Light or dark: as the system has it, unless the reader chose.

const KEY = "paceline-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () => document.documentElement.dataset.theme === "dark";

const colours = new Map<string, string>();

/** Returns a CSS variable. It is cached, since reading one makes the browser restyle the page. */
export function colour(name: string): string {
  const found =
    colours.get(name) ??
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  colours.set(name, found);
  return found;
}

function apply(dark: boolean): void {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  colours.clear();
  dispatchEvent(new Event("themechange"));
}

/** Returns the theme that the reader chose, after storing `theme` if one is given. */
function storedTheme(theme?: string): string | null {
  try {
    if (theme) localStorage.setItem(KEY, theme);
    return localStorage.getItem(KEY);
  } catch {
    return null; // a sandboxed page has no storage
  }
}

export function startTheme(): void {
  const follow = () => apply(storedTheme() ? storedTheme() === "dark" : system.matches);
  system.addEventListener("change", follow);
  follow();
}

export function switchTheme(): void {
  storedTheme(isDark() ? "light" : "dark");
  apply(!isDark());
}
