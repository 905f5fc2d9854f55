// An allocation's directory, as its node shows it.

import { ApiError, failedWith, messageOf, send } from "../api.js";
import { h } from "../dom.js";
import { byName, bytes, count, number, relative } from "../format.js";
import { parameter, to } from "../links.js";
import { may } from "../visitor.js";
import { button, link, quiet, select, table } from "./basics.js";
import { toast } from "./dialog.js";
import { searchBox } from "./listing.js";
import { blank, loaded } from "./states.js";

const MAX_ROWS = 200;
const MAX_SHOWN_BYTES = 256 << 10;
/** A download passes through the page's memory, since a link could not carry the token. */
const MAX_DOWNLOAD_BYTES = 256 << 20;
const PAUSE_MS = 3000;

/** @typedef {{ info: Api.File, entries?: Api.File[], text?: string | null, part?: string }} Found */

/** @type {import("./tabs.js").Tab<Api.Allocation>} */
export const FILES_TAB = {
  name: "files",
  when: (alloc) => may("read-fs", alloc.Namespace),
  open: (screen, latest) => files(screen, latest()),
};

/** @param {Page} screen @param {Api.Allocation} alloc @returns {View} */
function files(screen, alloc) {
  const names = parameter("path").split("/").filter(Boolean);
  const path = `/${names.join("/")}`;
  const route = (/** @type {string} */ call) => `/v1/client/fs/${call}/${alloc.ID}`;
  const href = (/** @type {string[]} */ parts) =>
    to.allocation(alloc.ID, { tab: "files", path: parts.join("/") });
  let [part, filter] = ["end", ""];

  /** @param {Reader} reader @returns {Promise<Found>} */
  const load = async ({ read, signal }) => {
    /** @type {Api.File} */
    const info = await read(route("stat"), { path });
    if (info.IsDir) return { info, entries: (await read(route("ls"), { path })) ?? [] };
    const last = feed.value;
    const isSame = last?.info.ModTime === info.ModTime && last.info.Size === info.Size;
    if (isSame && last.part === part) return last;
    const offset = part === "end" ? Math.max(info.Size - MAX_SHOWN_BYTES, 0) : 0;
    const query = { path, offset, limit: MAX_SHOWN_BYTES };
    const response = await send("GET", route("readat"), query, { signal, seconds: 0 });
    const text = (offset > 0 ? "…" : "") + (await response.text());
    return { info, part, text: text.includes("\0") ? null : text };
  };
  /** @type {Feed<Found>} */
  const feed = screen.feed((reader) => load(reader).catch(explain), { pause: PAUSE_MS });
  const search = searchBox("Search files", filter, (text) => {
    filter = text.toLowerCase();
    screen.redraw();
  });

  /** @param {Api.File[]} entries */
  const directory = (entries) => {
    const matching = entries.filter((it) => it.Name.toLowerCase().includes(filter));
    matching.sort((a, b) => Number(b.IsDir) - Number(a.IsDir) || byName(a.Name, b.Name));
    /** @param {Api.File} it */
    const name = (it) => {
      const text = it.IsDir ? `${it.Name}/` : it.Name;
      const parts = [...names, it.Name];
      return isReadable(alloc, parts, it) ? link(href(parts), text) : quiet(text);
    };
    /** @type {Column<Api.File>[]} */
    const columns = [
      ["Name", name, "name"],
      ["Size", (it) => !it.IsDir && bytes(it.Size), "number"],
      ["Changed", (it) => relative(it.ModTime), "minor"],
      ["Mode", (it) => it.FileMode, "id minor"],
    ];
    if (matching.length === 0) return blank(filter ? "No files match" : "The directory is empty");
    const all = count(matching.length, "entry", "entries");
    return [
      table(columns, matching.slice(0, MAX_ROWS), (it) => it.Name),
      matching.length > MAX_ROWS &&
        quiet(`These are ${number(MAX_ROWS)} of ${all}. Search for others.`),
    ];
  };

  /** @param {Found} found */
  const fileTools = ({ info, text }) => {
    const size = bytes(MAX_SHOWN_BYTES);
    /** @type {[string, string][]} */
    const parts = [
      ["end", `The last ${size}`],
      ["start", `The first ${size}`],
    ];
    const choose = (/** @type {string} */ chosen) => {
      part = chosen;
      feed.start();
    };
    const save = () => download(route("readat"), path, info).catch((it) => toast(messageOf(it)));
    return [
      quiet(bytes(info.Size), ", changed ", relative(info.ModTime)),
      text && info.Size > MAX_SHOWN_BYTES && select("Show", parts, part, choose),
      info.Size <= MAX_DOWNLOAD_BYTES
        ? button("Download", save)
        : quiet("To download it, use ", h("code", "drover alloc fs")),
    ];
  };

  const trail = names.map((name, at) => [" / ", link(href(names.slice(0, at + 1)), name)]);
  return () => [
    h(
      "div.toolbar",
      h("p.path", link(href([]), "Allocation"), trail),
      feed.value && (feed.value.entries ? search() : fileTools(feed.value)),
    ),
    loaded(feed, "this path", ({ entries, text }) => {
      if (entries) return directory(entries);
      if (!text) return blank(text === "" ? "The file is empty" : "The file is not text");
      return h("pre.log.file", { tabindex: 0, role: "region", "aria-label": "File" }, text);
    }),
  ];
}

/** The node's own words say more than "not found" or "forbidden" would. @param {unknown} error @returns {never} */
function explain(error) {
  throw failedWith(error, 403, 404) ? new ApiError(400, messageOf(error)) : error;
}

/**
 * Nodes keep a task's secrets to themselves, and a pipe or a socket has nothing to show.
 * @param {Api.Allocation} alloc @param {string[]} parts @param {Api.File} file
 */
function isReadable(alloc, [first, second], file) {
  const isSecret = first in alloc.TaskResources && ["secrets", "private"].includes(second);
  return !isSecret && (file.IsDir || /^[-Lugt]/.test(file.FileMode));
}

/** @param {string} route @param {string} path @param {Api.File} info */
async function download(route, path, info) {
  toast(`Fetching ${info.Name}…`);
  // One byte more shows whether it has outgrown the limit since it was listed.
  const response = await send("GET", route, { path, limit: MAX_DOWNLOAD_BYTES + 1 }, {});
  const content = new Blob([await response.blob()], { type: "application/octet-stream" });
  if (content.size > MAX_DOWNLOAD_BYTES) throw new Error(`${info.Name} is too large to download.`);
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: info.Name }).click();
  URL.revokeObjectURL(href);
}
