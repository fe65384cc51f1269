package service

import (
	"context"
	"io"
	"net"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ClaimNamespace keeps other supervisors on this host out of a namespace until the claim is closed.
// The claim is an abstract socket, which has no file and which the kernel frees if its owner dies.
func ClaimNamespace(ctx context.Context, namespace string) (io.Closer, error) {
	claim, err := new(net.ListenConfig).Listen(ctx, "unix", "@bulkhead/namespace/"+namespace)
	if err != nil {
		return nil, proto.CodeBusy.Errorf("cannot claim the namespace %s: another supervisor on this host has it", namespace).
			WithHint("stop that supervisor, or give this one its own --namespace")
	}
	return claim, nil
}
