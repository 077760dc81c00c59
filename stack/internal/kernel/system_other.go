//go:build !linux

package kernel

import "errors"

// Only a live process is asked about, and only Linux has those.

func identify(string) (identity, bool) { return identity{}, false }

func protocolOf(string) string { return "" }

type unixSockets struct{}

func openUnixSockets(int, string) *unixSockets { return &unixSockets{} }

func (*unixSockets) close() {}

func (*unixSockets) ask(uint64) (unixSocket, error) { return unixSocket{}, errors.ErrUnsupported }
