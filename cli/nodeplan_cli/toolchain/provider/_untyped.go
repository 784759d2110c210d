// Takes the place of go/kubernetes/yaml/v2/kinds.go in the provider's Go SDK. That file gives
// each Kubernetes kind a Go type, and so imports 25 MB of generated code. The provider registers
// resources through it and reads none of their outputs, so the type token is all that it needs.
package v2

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

type untyped struct{ pulumi.CustomResourceState }

func RegisterResource(
	ctx *pulumi.Context, apiVersion, kind, name string, props pulumi.Input, opts ...pulumi.ResourceOption,
) (pulumi.CustomResource, error) {
	if apiVersion == "v1" {
		apiVersion = "core/v1"
	}
	resource := &untyped{}
	if err := ctx.RegisterResource("kubernetes:"+apiVersion+":"+kind, name, props, resource, opts...); err != nil {
		return nil, err
	}
	return resource, nil
}
