// Which section an address leads to.

import { unknownPage } from "./parts/states.js";
import { SECTIONS } from "./sections.js";

/** @returns {{ section: import("./sections.js").Section, rest: string }} */
export function route() {
  const [, path, rest] = location.pathname.match(/^\/ui\/?([^/]*)\/?(.*)$/) ?? [];
  const section = SECTIONS.find((it) => it.path === path);
  return { section: section ?? { path: "", open: () => unknownPage }, rest };
}
