// Applies a file with Flux's library and prunes what only an earlier file had, as
// kustomize-controller does in one reconciliation.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const group = "kustomize.toolkit.fluxcd.io"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func read(path string) []*unstructured.Unstructured {
	return must(utils.ReadObjects(must(os.Open(path))))
}

func main() {
	flags := flag.NewFlagSet("flux", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "the cluster")
	prune := flags.Bool("prune", true, "spec.prune")
	force := flags.Bool("force", false, "spec.force")
	_ = flags.Parse(os.Args[1:])
	before, after := read(flags.Arg(0)), read(flags.Arg(1))

	cluster := must(client.New(must(clientcmd.BuildConfigFromFlags("", *kubeconfig)), client.Options{}))
	// The poller is only for waiting on CRDs, Namespaces and classes of storage and the like.
	manager := ssa.NewResourceManager(cluster, nil, ssa.Owner{Field: "kustomize-controller", Group: group})
	manager.SetOwnerLabels(after, "fleet", "flux-system")

	apply := ssa.DefaultApplyOptions()
	apply.Force = *force
	apply.ForceSelector = map[string]string{group + "/force": "enabled"}
	apply.ExclusionSelector = map[string]string{group + "/reconcile": "disabled"}
	log.Print(must(manager.ApplyAll(context.Background(), after, apply)))

	stays := map[string]bool{}
	for _, object := range after {
		stays[utils.FmtUnstructured(object)] = true
	}
	var stale []*unstructured.Unstructured
	for _, object := range before {
		if *prune && !stays[utils.FmtUnstructured(object)] {
			stale = append(stale, object)
		}
	}
	remove := ssa.DefaultDeleteOptions()
	remove.Inclusions = manager.GetOwnerLabels("fleet", "flux-system")
	remove.Exclusions = map[string]string{group + "/prune": "disabled", group + "/reconcile": "disabled"}
	log.Print(must(manager.DeleteAll(context.Background(), stale, remove)))
}
