// The types that all of the page's modules use.

/** What `h` and `render` take. */
type Child = import("../dom.js").Description | string | number | false | null | undefined | Child[];

/** Describes a part of the page, and is called again whenever there is news. */
type View = () => Child;

/** A view's feeds. */
type Page = import("../live.js").Screen;
type Feed<T> = import("../live.js").Feed<T>;
type Reader = import("../live.js").Reader;

type Tone = "good" | "busy" | "warn" | "bad" | "idle" | "accent";

/** Parameters of an address. Those that are empty, zero or false are left out. */
type Query = Record<string, string | string[] | number | boolean | null | undefined>;

/** A title, the cell of a row, and classes. A column that is `false` is left out. */
type Column<Row> = [title: string, cell: (row: Row) => Child, kind?: string] | false;

/** A capability in a namespace, as policies name it, or a right in the whole cluster. */
type Right =
  | `${"list" | "csi" | "host-volume"}-${string}`
  | `read-${"job" | "logs" | "fs" | "job-scaling" | "scaling-policy"}`
  | `alloc-${"exec" | "node-exec" | "lifecycle"}`
  | `${"parse" | "submit" | "dispatch" | "scale" | "register" | "revert" | "plan"}-job`
  | `${"deregister" | "purge" | "evaluate" | "stable" | "force-periodic"}-job`
  | `${"fail" | "pause" | "promote"}-deployment`
  | "tag-job-version"
  | "delete-service-registration"
  | `${"node" | "operator" | "quota"}:${"read" | "write"}`
  | "acl:write"
  | "agent:read"
  | "node_pool:read"
  | `variable:${"write" | "destroy"}`
  | `plugin:${"list" | "read"}`
  | "management";
