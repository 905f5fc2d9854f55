// Signing in: through an OIDC provider, or with the one-time token in a link from the CLI.

import { messageOf, token, write } from "../api.js";
import { h } from "../dom.js";
import { parameter, scope, setParameters } from "../links.js";
import { button, notice } from "./basics.js";
import { inform, toast } from "./dialog.js";

/** Nomad's page has the same, so a provider that knows that one needs no change. */
const CALLBACK_PATH = "/ui/settings/tokens";
const ATTEMPT_KEY = "drover.login";

/** @typedef {{ Name: string, Type: string, Default: boolean }} Method */

/** The OIDC methods, the default one first. @type {Method[]} */
let methods = [];

/** @param {Reader["read"]} read */
export async function loadMethods(read) {
  /** @type {Method[] | null} */
  const all = await read("/v1/acl/auth-methods").catch(() => null);
  if (all) methods = all.filter((it) => it.Type === "OIDC").sort((a, b) => +b.Default - +a.Default);
}

export const canSignIn = () => methods.length > 0;

export function signInButtons() {
  /** @param {Method} method */
  const signIn = ({ Name }) =>
    button(`Sign in with ${Name}`, () => begin(Name).catch(tell), "primary");
  return canSignIn() && h("div.toolbar", methods.map(signIn));
}

/** @param {string} name */
async function begin(name) {
  const nonce = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const request = {
    AuthMethodName: name,
    RedirectURI: location.origin + CALLBACK_PATH,
    ClientNonce: nonce,
  };
  const { AuthURL } = await write("PUT", "/v1/acl/oidc/auth-url", {}, request);
  const attempt = { request, region: scope.region, back: location.href };
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify(attempt));
  location.assign(AuthURL);
}

/** Takes what the page's address brings, and leaves none of it in the history. */
export async function finishSignIn() {
  try {
    const isCallback = location.pathname === CALLBACK_PATH;
    const made = parameter("ott") ? await exchange() : isCallback && (await complete());
    if (!made) return;
    token.set(made.SecretID, { remember: false });
    toast(`Signed in as ${made.Name || made.AccessorID}.`);
  } catch (error) {
    tell(error);
  }
}

async function exchange() {
  const [OneTimeSecretID, region] = ["ott", "region"].map(parameter);
  setParameters({ ott: "" });
  const path = "/v1/acl/token/onetime/exchange";
  const reply = await write("PUT", path, { region }, { OneTimeSecretID }).catch((error) => {
    const isSpent = error.message === "Permission denied";
    throw isSpent ? new Error("The link has been used already, or has expired.") : error;
  });
  return reply.Token;
}

async function complete() {
  const [State, Code, Iss] = ["state", "code", "iss"].map(parameter);
  const [error, why] = ["error", "error_description"].map(parameter);
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? "null");
  sessionStorage.removeItem(ATTEMPT_KEY);
  history.replaceState(null, "", attempt?.back ?? "/ui/");
  if (!Code && !error) return null;
  if (!attempt) throw new Error("This tab has not asked to sign in.");
  if (error) throw new Error(`The provider has refused: ${error} ${why}`);
  const { request, region } = attempt;
  return write("PUT", "/v1/acl/oidc/complete-auth", { region }, { ...request, State, Code, Iss });
}

/** @param {unknown} error */
function tell(error) {
  inform("Sign in", notice("bad", "You are not signed in.", messageOf(error)), {
    isAboutView: false,
  });
}
