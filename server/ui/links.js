// The page's own addresses, and its steps in the browser's history.

/** What the lists are about. An empty region is the server's own. */
export const scope = { namespace: "*", region: "" };

/** Makes a name one part of a path. */
export const encode = encodeURIComponent;

/** @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const pairs = given.flatMap(([name, value]) => [value].flat().map((it) => [name, String(it)]));
  const text = new URLSearchParams(pairs).toString();
  return text ? `${path}?${text}` : path;
}

/** An address within the page, in the chosen region. @param {string} path @param {Query} [query] */
export function address(path, query = {}) {
  return withQuery(`/ui/${path}`, { ...query, region: scope.region });
}

export const to = {
  /** @param {string} section @param {Query} [query] */
  list: (section, query) =>
    address(section, { namespace: scope.namespace !== "*" && scope.namespace, ...query }),
  /** @param {string} id @param {string} namespace @param {string} [tab] */
  job: (id, namespace, tab) => address(`jobs/${encode(id)}`, { namespace, tab }),
  /** @param {string} id @param {Query} [query] */
  allocation: (id, query) => address(`allocations/${encode(id)}`, query),
  /** @param {string} id */
  evaluation: (id) => address(`evaluations/${encode(id)}`),
  /** @param {string} id */
  node: (id) => address(`clients/${encode(id)}`),
  /** @param {string} path @param {string} namespace */
  variable: (path, namespace) => address(`variables/var/${encode(path)}@${encode(namespace)}`),
  /** @param {string} name @param {string} namespace */
  service: (name, namespace) => address(`services/${encode(name)}`, { namespace }),
  /** @param {"host" | "csi"} kind @param {string} id @param {string} namespace */
  volume: (kind, id, namespace) => address(`volumes/${kind}/${encode(id)}`, { namespace }),
  /** @param {string} job @param {string} alloc @param {Query} query */
  run: (job, alloc, query) => address(`runs/${encode(job)}/${alloc}`, query),
  /** @param {"tokens" | "policies" | "roles"} kind @param {string} id */
  access: (kind, id) => address(`access/${kind}/${encode(id)}`),
};

/** A part of a path as it was meant. What is not validly escaped stays. @param {string} text */
export function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} name */
export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** Notes a view's state in the address, without a step in the history. @param {Query} changes */
export function setParameters(changes) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, String(value));
    else url.searchParams.delete(name);
  }
  history.replaceState(history.state, "", url);
}

/** Opens another view. With no address, it opens this one afresh. */
export function go(target = location.href, { replace = target === location.href } = {}) {
  history.replaceState({ ...history.state, scroll: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}
