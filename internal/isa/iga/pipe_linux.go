package iga

import (
	"os"

	"golang.org/x/sys/unix"
)

// smallPipe returns a pipe that holds as little as a pipe can, and how much that is.
func smallPipe() (reader, writer *os.File, capacity int, err error) {
	if reader, writer, err = os.Pipe(); err != nil {
		return nil, nil, 0, err
	}
	if capacity, err = unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, 1); err != nil {
		reader.Close()
		writer.Close()
	}
	return reader, writer, capacity, err
}
