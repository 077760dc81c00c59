//go:build !linux

package testbed

import "os/exec"

// Launch skips its test before it needs these.

func ownGroup(*exec.Cmd) {}

func avoidWrap() {}

func killGroup(int) {}
