package process

import "os"

// PipeInput returns the input of a non-blocking pipe. Ending the input closes the pipe.
func PipeInput(pipe *os.File) *Input { return newInput(pipe, func() { _ = pipe.Close() }) }
