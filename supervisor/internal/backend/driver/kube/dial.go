package kube

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// listenWait is how long a container that has just started gets to open its port.
	listenWait  = 2 * time.Second
	redialPause = 50 * time.Millisecond

	forwardProtocol = "portforward.k8s.io"
)

// Dial implements [driver.Engine].
func (d *Driver) Dial(ctx context.Context, ref driver.Ref) (net.Conn, error) {
	return d.dialPod(ctx, ref.Sandbox, ref.ID)
}

func (d *Driver) dialPod(ctx context.Context, sandbox, name string) (net.Conn, error) {
	var pod *corev1.Pod
	if err := d.view.read(ctx, func() { pod = d.view.of(sandbox).pods[name] }); err != nil {
		return nil, err
	}
	// The address of a pod that has ended may be another's by now, which must not get our token.
	if pod == nil || sandboxStatus(pod).State.Running == nil || pod.Status.PodIP == "" {
		return nil, proto.CodeAgentUnreachable.Errorf("cannot reach the agent: the pod %s is not running", name)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	dial := d.forward
	if d.inCluster {
		dial = dialAddress
	}
	conn, err := dial(ctx, pod)
	if err != nil {
		return nil, proto.CodeAgentUnreachable.Errorf("cannot reach the agent in the pod %s: %w", name, err)
	}
	return conn, nil
}

// dialForCopy returns a connection that is closed when its pod ends. A pod's network goes with it, so
// the reader of a long copy would otherwise wait for minutes, until TCP gives up.
func (d *Driver) dialForCopy(ctx context.Context, sandbox, name string) (net.Conn, error) {
	conn, err := d.dialPod(ctx, sandbox, name)
	if err != nil {
		return nil, err
	}
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		// If the API server is lost, nothing is known of the pod, and the copy goes on.
		if d.view.await(open, func() bool {
			pod := d.view.of(sandbox).pods[name]
			return pod == nil || sandboxStatus(pod).State.Running == nil
		}) == nil {
			_ = conn.Close()
		}
	}()
	return watchedConn{conn, stop}, nil
}

// A watchedConn ends the watch on its pod when it is closed.
type watchedConn struct {
	net.Conn
	stopWatching func()
}

func (c watchedConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}

func dialAddress(ctx context.Context, pod *corev1.Pod) (net.Conn, error) {
	address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(agentPort))
	for began := time.Now(); ; time.Sleep(redialPause) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil || ctx.Err() != nil || time.Since(began) > listenWait {
			return conn, err
		}
	}
}

// forward opens a port-forward through the API server. Each connection has its own, since
// the streams of one share a queue, and a slow reader would hold up the health probes.
func (d *Driver) forward(ctx context.Context, pod *corev1.Pod) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	// Once it has connected, the library ignores the context.
	opened := make(chan outcome)
	go func() {
		conn, err := d.openForward(ctx, pod.Name)
		select {
		case opened <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case o := <-opened:
		return o.conn, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *Driver) openForward(ctx context.Context, pod string) (net.Conn, error) {
	transport, upgrader, err := spdy.RoundTripperFor(d.config)
	if err != nil {
		return nil, err
	}
	url := d.inNamespace(d.core.Post(), pods).Name(pod).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := spdy.NegotiateStreaming(upgrader, &http.Client{Transport: transport}, request, forwardProtocol)
	if err != nil {
		return nil, err
	}
	// The protocol wants a stream for errors first. A failure ends the data stream too.
	failures, err := openStream(tunnel, corev1.StreamTypeError)
	var data httpstream.Stream
	if err == nil {
		_ = failures.Close() // This closes only our direction.
		data, err = openStream(tunnel, corev1.StreamTypeData)
	}
	if err != nil {
		_ = tunnel.Close()
		return nil, err
	}
	return bridge(tunnel, failures, data), nil
}

func openStream(tunnel httpstream.Connection, kind string) (httpstream.Stream, error) {
	headers := http.Header{}
	headers.Set(corev1.StreamType, kind)
	headers.Set(corev1.PortHeader, strconv.Itoa(agentPort))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	return tunnel.CreateStream(headers)
}

// bridge gives a stream the deadlines of a connection. Its goroutines end when either side closes.
func bridge(tunnel httpstream.Connection, failures, data httpstream.Stream) net.Conn {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, failures) }()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = tunnel.Close()
	}()
	return near
}
