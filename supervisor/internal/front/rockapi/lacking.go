package rockapi

import (
	"net/http"
)

// What ROCK has and Bulkhead lacks. Each names the nearest thing.
var (
	errNoArchive = badRequest("Bulkhead cannot archive a sandbox: set auto_delete_seconds to keep it stopped, or save its workspace with `bulkhead backup`")
	errNoCommit  = badRequest("Bulkhead cannot commit and push: make a local image with `bulkhead commit`, then push it with `docker push`")
	errNoGPU     = badRequest("Bulkhead cannot give a sandbox a GPU: leave num_gpus and accelerator_type unset")
	errNoKata    = badRequest("Bulkhead cannot use the Kata runtime: leave use_kata_runtime false")
)

func (s *server) lacking(refusal error) http.HandlerFunc {
	return s.enveloped(func(request) (any, error) { return nil, refusal })
}

// noProxy has no envelope, since the caller would take one for the upstream's reply.
func noProxy(w http.ResponseWriter, _ *http.Request) {
	writeDetail(w, http.StatusNotImplemented, "Bulkhead has no HTTP or VNC proxy: reach the port through the portforward route, or with `bulkhead port-forward`")
}
