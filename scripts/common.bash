# What scripts/run and scripts/cluster share. It expects the top of the checkout as the directory.

readonly DROVER=${CARGO_TARGET_DIR:-target}/debug/drover
readonly PATIENCE_SECONDS=60

# These would aim the commands at another cluster.
redirects=$(compgen -e | grep -xE 'NOMAD_(ADDR|REGION|NAMESPACE|TOKEN|CACERT|CAPATH|TLS_SERVER_NAME)' | xargs || true)
# shellcheck disable=SC2086
unset $redirects

fail() { echo "${0##*/}: $*" >&2; exit 1; }

require_free_ports() {
  local port
  for port in "$@"; do
    if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
      fail "port $port is taken, perhaps by Nomad or another Drover. Stop that, then try again;" \
        "\`ss -ltnp sport = :$port\` names it."
    fi
  done
}

# wait_until WHAT COMMAND...
wait_until() {
  local what=$1 deadline=$((SECONDS + PATIENCE_SECONDS))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $what after $PATIENCE_SECONDS seconds"
    sleep 0.2
  done
}

ready_nodes() { "$DROVER" node status 2>/dev/null | grep -c ' ready$' || true; }

# Runs a function once at exit, undisturbed by a further Ctrl-C.
at_exit() {
  # shellcheck disable=SC2064
  trap "trap '' INT TERM HUP PIPE; set +e; $1" EXIT
  trap "trap '' INT TERM HUP; exit 0" INT TERM HUP
}

suggest() {
  printf '\nTry these in another terminal:\n'
  [[ -z $redirects ]] || echo "  unset $redirects"
  printf '  %s\n' "$@"
}
