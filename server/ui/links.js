// The page's own addresses, which are Nomad's wherever the stock CLI prints one.

/** What the lists are about. An empty region is the server's own. */
export const scope = { namespace: "*", region: "" };

export const escape = encodeURIComponent;

function link(path, query = {}) {
  const given = Object.entries({ ...query, region: scope.region }).filter(([, value]) => value);
  return `/ui/${path}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

export const to = {
  list: (name) => link(name, { namespace: scope.namespace !== "*" && scope.namespace }),
  job: (id, namespace, tab) =>
    link(`jobs/${escape(id)}@${escape(namespace)}${tab ? `/${tab}` : ""}`),
  allocation: (id) => link(`allocations/${escape(id)}`),
  evaluation: (id) => link(`evaluations/${escape(id)}`),
  node: (id) => link(`clients/${escape(id)}`),
  variable: (path, namespace) => link(`variables/var/${escape(path)}@${escape(namespace)}`),
};

export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** Notes a view's state in the address, without a step in the history. */
export function setParameters(changes) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(history.state, "", url);
}

/** Opens another view. With no address, it opens this one afresh. */
export function go(address = location.href, { replace = address === location.href } = {}) {
  history.replaceState({ scroll: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
