package proto

// A command stream is a WebSocket. Its binary messages are frames: one Channel
// byte, then data. Its text messages are each one Control.
//
// On the exec route the caller opens with a Control of type start. On either route
// the server sends started, then frames and gaps, and last a result or an error.
// A stream that ends with neither is broken, and says nothing about the command.
//
// Signals travel on a route of their own, because input that the command does not
// read holds up all that is behind it.

// MaxFrame is the most data that one frame carries.
const MaxFrame = 256 << 10

// A Channel is the first byte of a frame. It equals the descriptor's number.
type Channel byte

// Channels.
const (
	ChannelStdin  Channel = 0
	ChannelStdout Channel = 1
	ChannelStderr Channel = 2
)

// ParseFrame splits a binary message. The data shares message's memory.
func ParseFrame(message []byte) (Channel, []byte, error) {
	if len(message) == 0 || len(message) > 1+MaxFrame || Channel(message[0]) > ChannelStderr {
		return 0, nil, CodeInvalidRequest.Errorf("cannot read a stream frame: want a channel byte of 0, 1 or 2 and at most %d bytes of data", MaxFrame)
	}
	return Channel(message[0]), message[1:], nil
}

// A ControlType says which field of a Control is set.
type ControlType string

// Sent by the caller.
const (
	ControlStart      ControlType = "start"
	ControlResize     ControlType = "resize"
	ControlCloseStdin ControlType = "close_stdin"
)

// Sent by the server.
const (
	ControlStarted ControlType = "started"
	ControlGap     ControlType = "gap"
	ControlResult  ControlType = "result"
	ControlError   ControlType = "error"
)

// A Control is a text message on a command stream. Readers skip types that they do not know.
type Control struct {
	Type    ControlType  `json:"type"`
	Start   *ExecRequest `json:"start,omitempty"`
	Resize  *WindowSize  `json:"resize,omitempty"`
	Started *Command     `json:"started,omitempty"`
	Gap     *Gap         `json:"gap,omitempty"`
	// Result has no output, since the frames carried it.
	Result *Result `json:"result,omitempty"`
	Error  *Error  `json:"error,omitempty"`
}

// A Gap stands for output that was no longer kept when its reader came to it.
type Gap struct {
	Stream Stream `json:"stream"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
}
