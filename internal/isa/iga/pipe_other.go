//go:build !linux

package iga

import (
	"errors"
	"os"
)

func smallPipe() (reader, writer *os.File, capacity int, err error) {
	return nil, nil, 0, errors.ErrUnsupported
}
