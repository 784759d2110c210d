// Gardener's machine controller, with a driver that passes each request to the fake cloud.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"net/http"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/app"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/app/options"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	"github.com/spf13/pflag"
	"k8s.io/component-base/cli/flag"
)

// cloud is the fake cloud's URL.
type cloud string

func call[Response any](c cloud, operation string, request any) (*Response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	reply, err := http.Post(string(c)+"/"+operation, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	defer reply.Body.Close()
	var answer struct {
		Code, Message string
		Response      Response
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	if answer.Code != "" {
		return nil, status.Error(codes.StringToCode(answer.Code), answer.Message)
	}
	return &answer.Response, nil
}

func (c cloud) CreateMachine(_ context.Context, r *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	return call[driver.CreateMachineResponse](c, "create", r)
}

func (c cloud) InitializeMachine(_ context.Context, r *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return call[driver.InitializeMachineResponse](c, "find", r)
}

func (c cloud) GetMachineStatus(_ context.Context, r *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	return call[driver.GetMachineStatusResponse](c, "find", r)
}

func (c cloud) DeleteMachine(_ context.Context, r *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	return call[driver.DeleteMachineResponse](c, "delete", r)
}

// The controller asks only to find VMs that have no Machine, which no scenario makes.
func (cloud) ListMachines(context.Context, *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	return &driver.ListMachinesResponse{}, nil
}

func (cloud) GetVolumeIDs(context.Context, *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	return &driver.GetVolumeIDsResponse{}, nil
}

func main() {
	server := options.NewMCServer()
	server.AddFlags(pflag.CommandLine)
	url := pflag.String("cloud", "", "The fake cloud's URL")
	flag.InitFlags()
	log.Fatal(app.Run(server, cloud(*url)))
}
