package envd

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// This file has the calls about a command that has been started, which E2B names by its process or its tag.

// inputPiece is the most input that goes into one call. Even a small sandbox takes that much.
const inputPiece = 512 << 10

type (
	selector struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	}
	processRequest struct {
		Process selector `json:"process"`
	}
	input struct {
		Stdin    []byte `json:"stdin"`
		Terminal []byte `json:"pty"`
	}
	inputRequest struct {
		Process selector `json:"process"`
		Input   input    `json:"input"`
	}
	// An inputMessage that has neither field is a keepalive.
	inputMessage struct {
		Start *processRequest `json:"start"`
		Data  *inputRequest   `json:"data"`
	}
	signalRequest struct {
		Process selector `json:"process"`
		// Signal is a name or a number.
		Signal json.RawMessage `json:"signal"`
	}
	resizeRequest struct {
		Process  selector  `json:"process"`
		Terminal *terminal `json:"pty"`
	}

	processList struct {
		Processes []listedProcess `json:"processes"`
	}
	listedProcess struct {
		PID    int           `json:"pid"`
		Tag    string        `json:"tag,omitempty"`
		Config processConfig `json:"config"`
	}
)

// inSession is true of a command whose process is a session's shell, which many commands share.
func inSession(command proto.Command) bool { return command.Session != "" }

// findCommand returns the latest command that matches and runs or, with orEnded, has just ended.
func (x *exchange) findCommand(by selector, orEnded bool) (*proto.Command, error) {
	if by.PID <= 0 && by.Tag == "" {
		return nil, proto.CodeCommandNotFound.Errorf("cannot find a process with no pid and no tag")
	}
	commands, err := x.box.LookUpCommands(x.ctx, proto.CommandFilter{Running: !orEnded, PID: max(by.PID, 0), Tag: by.Tag})
	if err != nil {
		return nil, err
	}
	commands = slices.DeleteFunc(commands, func(c proto.Command) bool {
		return inSession(c) || c.PID == 0 || c.Result != nil && time.Since(c.StartedAt) > c.Result.Duration.Duration()+endedKept
	})
	switch {
	case len(commands) > 0:
		return &commands[len(commands)-1], nil
	case by.Tag != "":
		return nil, proto.CodeCommandNotFound.Errorf("cannot find a running process with the tag %.140q", by.Tag)
	}
	return nil, proto.CodeCommandNotFound.Errorf("cannot find a running command with the pid %d", by.PID)
}

func listProcesses(x *exchange, _ empty) (processList, error) {
	commands, err := x.box.FindCommands(x.ctx, proto.CommandFilter{Running: true, Invocation: true})
	list := processList{[]listedProcess{}}
	for _, command := range slices.DeleteFunc(commands, inSession) {
		config := processConfig{Cmd: command.Text}
		if given := command.Invocation; given != nil {
			if config.Envs, config.Cwd = given.Env, given.Cwd; len(given.Argv) > 0 {
				config.Cmd, config.Args = given.Argv[0], given.Argv[1:]
			}
		}
		list.Processes = append(list.Processes, listedProcess{PID: command.PID, Tag: command.Tag, Config: config})
	}
	return list, err
}

func sendInput(x *exchange, req inputRequest) (empty, error) {
	command, err := x.findCommand(req.Process, false)
	if err != nil {
		return empty{}, err
	}
	return empty{}, x.write(command, req.Input)
}

func (x *exchange) write(command *proto.Command, given input) error {
	for piece := range slices.Chunk(append(given.Stdin, given.Terminal...), inputPiece) {
		req := proto.InputRequest{Data: base64.StdEncoding.EncodeToString(piece), Encoding: proto.EncodingBase64}
		if err := x.box.SendInput(x.ctx, command.ID, req); err != nil {
			return err
		}
	}
	return nil
}

// streamInput serves the one call whose request has many messages. The first names the command.
func streamInput(x *exchange) error {
	var command *proto.Command
	for {
		message, release, err := receive[inputMessage](x)
		if errors.Is(err, io.EOF) {
			x.bodyRead = true
			return x.stream.sendLast(empty{})
		} else if err != nil {
			return err
		}
		switch {
		case message.Start != nil:
			command, err = x.findCommand(message.Start.Process, false)
		case command == nil:
			err = proto.CodeInvalidRequest.Errorf("cannot take input before a message has named its process")
		case message.Data != nil:
			err = x.write(command, message.Data.Input)
		}
		if release(); err != nil {
			return err
		}
	}
}

func closeStdin(x *exchange, req processRequest) (empty, error) {
	command, err := x.findCommand(req.Process, false)
	if err != nil {
		return empty{}, err
	}
	return empty{}, x.box.SendInput(x.ctx, command.ID, proto.InputRequest{Close: true})
}

// sendSignal makes KILL end the command's descendants too, and returns once they are gone.
func sendSignal(x *exchange, req signalRequest) (empty, error) {
	command, err := x.findCommand(req.Process, false)
	if err != nil {
		return empty{}, err
	}
	switch signal := strings.Trim(string(req.Signal), `"`); signal {
	case "SIGNAL_SIGKILL", "9":
		_, err = x.box.Kill(x.ctx, command.ID, proto.KillRequest{Grace: 1})
	case "SIGNAL_SIGTERM", "15":
		_, err = x.box.Signal(x.ctx, command.ID, proto.SignalRequest{Signal: "TERM"})
	default:
		err = proto.CodeInvalidRequest.Errorf("cannot send the signal %.40q", signal).WithHint("use SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return empty{}, err
}

func resizeTerminal(x *exchange, req resizeRequest) (empty, error) {
	command, err := x.findCommand(req.Process, false)
	if err != nil || req.Terminal == nil {
		return empty{}, err
	}
	return empty{}, x.box.Resize(x.ctx, command.ID, req.Terminal.Size)
}
