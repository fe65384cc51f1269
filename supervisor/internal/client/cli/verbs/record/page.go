package record

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func pageFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "html", "", "also write a page that needs no network to this `file`, or only that to stdout for -")
}

// checkPageFlag refuses a page that has nowhere to go. stdoutTaken is true if a program is to read stdout.
func checkPageFlag(cmd *cobra.Command, file string, stdoutTaken bool) error {
	switch {
	case file == app.StandardStream && stdoutTaken:
		return cmdline.UsageErrorf(cmd, "--html - and another format would both write to stdout").WithHint("give --html a file's name")
	case cmd.Flags().Changed("html") && (file == "" || file != app.StandardStream && file[0] == '-'):
		return cmdline.UsageErrorf(cmd, "--html needs a file's name, and got %q", file).WithHint("write it like --html page.html")
	}
	return nil
}

// savePage writes the page to file, if one was given. done is true if the verb has nothing more to print.
func (v Verbs) savePage(file string, open func() (io.ReadCloser, error)) (done bool, err error) {
	if file == "" {
		return false, nil
	}
	if err := v.download(file, open); err != nil || file == app.StandardStream {
		return true, err
	}
	v.Notef("wrote the page to %s", file)
	return false, nil
}

func (v Verbs) download(file string, open func() (io.ReadCloser, error)) error {
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	return v.SaveTo(file, content)
}
