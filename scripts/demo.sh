#!/bin/sh
# The tour behind `make demo`. It edits a scratch copy of the example project, which shares the
# checkout's sandbox and state, so that git stays clean.
set -eu
unset KUBECONFIG PULUMI_BACKEND_URL PULUMI_CONFIG_PASSPHRASE PULUMI_CONFIG_PASSPHRASE_FILE
config=stacks/Pulumi.dev.yaml

say() { printf '\n== %s\n\n' "$*"; }
run() { printf '$ nodeplan %s\n' "$*"; nodeplan "$@"; }
change() { printf '%s:  %s: %s\n' "$config" "$1" "$2"; sed -i "s/^\(  $1:\).*/\1 $2/" "$config"; }

if ! grep -q 'kubernetes:context: nodeplan-sandbox' "$config"; then
    echo "$config no longer names the sandbox, and the demo touches no other cluster." >&2
    exit 1
fi

copy=$(mktemp -d)
installer='' follower=''
trap 'kill $installer $follower 2> /dev/null || :; rm -rf "$copy"' EXIT
trap 'exit 130' INT TERM

pool=examples/gitops/workers.yaml
review() {
    printf "$ sed '%s' %s | nodeplan review %s - --applier flux\n" "$1" $pool $pool
    sed "$1" $pool | nodeplan review $pool - --applier flux
}
say "Review a pull request that Flux would apply. That needs no project and no cluster"
review 's/web-1/web-2/; s/m5.large/m5.xlarge/'
say "And one that only tidies a line away"
review '/replicas:/d'

say "Start the sandbox: a real API server, simulated controllers"
[ -e .nodeplan/sandbox/kubeconfig ] && wiped=no || wiped=yes
run sandbox up

# Only an apply needs Pulumi's Kubernetes plugin, which may have to be built.
: > "$copy/setup.log"
nice nodeplan setup > "$copy/setup.log" 2>&1 &
installer=$!

cp -R Pulumi.yaml __main__.py stacks "$copy"
ln -s "$PWD/.nodeplan" "$copy/.nodeplan"
cd "$copy"

if [ ! -e .nodeplan/state/.pulumi/stacks/fleet/prod.json ]; then
    say "Plan the prod stack, while the toolchain is completed"
    run plan --stack prod
fi

say "Wait for Pulumi's Kubernetes plugin"
tail -n +1 -f setup.log &
follower=$!
wait $installer && status=0 || status=$?
installer=''
sleep 1 # For tail to show the last lines.
kill $follower
follower=''
[ $status = 0 ]

say "Apply the dev stack"
if [ $wiped = yes ] && [ -e .nodeplan/state/.pulumi/stacks/fleet/dev.json ]; then
    run rebind --stack dev --recreate --yes
else
    run apply --stack dev --yes
fi

say "Plan smaller batch nodes. The pods that run there would not fit, so nodeplan refuses"
change nodeplan:workloadPolicy enforce
change fleet:batchVmSize Standard_D2s_v5
if run plan --stack dev; then
    echo "The demo expected a refusal." >&2
    exit 1
fi

say "Correct it with bigger ones. AKS cannot resize a pool, so rotate=True makes a new one first"
change fleet:batchVmSize Standard_D8s_v5
change fleet:webSize 3
run plan --stack dev --out reviewed.json

say "Apply exactly that plan"
run apply reviewed.json

say "Ask for a second sole-tenant host. That recreates the group, so nodeplan refuses"
change fleet:licensedHosts 2
if run apply --stack dev --yes; then
    echo "The demo expected a refusal." >&2
    exit 1
fi

say "Install the guard. The API server then refuses a deletion that goes around nodeplan"
eval "$(nodeplan env --stack dev)"
printf '$ nodeplan guard | kubectl apply -f -\n'
nodeplan guard | kubectl --context nodeplan-sandbox apply -f -
printf '$ kubectl delete computenodegroups --all --namespace dev --dry-run=server\n'
stray() { kubectl --context nodeplan-sandbox delete computenodegroups --all -n dev --dry-run=server; }
# The API server takes a moment to load a policy.
tries=0
while stray > /dev/null 2>&1; do
    tries=$((tries + 1))
    [ $tries -lt 50 ] || { echo "The demo expected a refusal." >&2; exit 1; }
    sleep 0.2
done
stray || :

say "What runs now"
run status --stack dev

say "To go on"
cat <<'END'
  . .venv/bin/activate
  nodeplan plan --stack dev     # the way back: your checkout still has the old sizes
  nodeplan apply --stack prod   # the programs and their config are in stacks/
  eval "$(nodeplan env)"        # then plain pulumi and kubectl work too

To stop:  make stop
END
