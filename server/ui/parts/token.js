// Taking and forgetting the visitor's ACL token.

import { failedWith, read, token } from "../api.js";
import { h } from "../dom.js";
import { go } from "../links.js";
import { button } from "./basics.js";
import { confirm } from "./dialog.js";
import { signInButtons } from "./login.js";

export function askForToken() {
  const field = {
    name: "secret",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  };
  confirm({
    title: "ACL token",
    body: [
      signInButtons(),
      h("label.field", h("span", "Secret ID"), h("input", field)),
      h(
        "label.check",
        h("input", { name: "remember", type: "checkbox" }),
        "Keep it in this browser, for new tabs too",
      ),
      token.get() && button("Forget the present token", forget),
    ],
    verb: "Use token",
    kind: "primary",
    act: use,
  });
}

/** @param {Record<string, string>} fields */
async function use({ secret: typed, remember }) {
  const secret = typed.trim();
  const unknown = new Error("The cluster knows no such token, or it has expired.");
  if (!/^[!-~]+$/.test(secret)) throw unknown;
  const { value } = await read("/v1/acl/token/self", {}, { secret }).catch((error) => {
    throw failedWith(error, 403, 404) ? unknown : error;
  });
  if (value.AccessorID === "acls-disabled") return "This cluster has ACLs off, and needs no token.";
  token.set(secret, { remember: Boolean(remember) });
  go();
  return `Using the token ${value.Name || value.AccessorID}.`;
}

function forget() {
  token.forget();
  go();
}
