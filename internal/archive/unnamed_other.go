//go:build !linux

package archive

import (
	"errors"
	"os"
)

func openUnnamed(*os.Root) (*os.File, error) { return nil, errors.ErrUnsupported }

func link(*os.File, *os.Root, string) error { return errors.ErrUnsupported }
