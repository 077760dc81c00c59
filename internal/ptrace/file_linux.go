package ptrace

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// A file is what decides how a call on a descriptor waits. What cannot be found out is zero.
type file struct {
	kind   fileKind
	blocks bool
	// least is how many bytes a read waits for.
	least uint64
	// untimed says that a read has no timeout.
	untimed bool
	// The timeouts of a socket, or a terminal's: between one byte and the next, or if least is 0, for the first.
	readTimeout, writeTimeout time.Duration
	// local says that it is a Unix socket.
	local bool
}

type fileKind int

const (
	other fileKind = iota
	regular
	pipe
	stream // a socket of bytes, not of messages
	terminal
	endless // /dev/zero, /dev/full, /dev/random and /dev/urandom
)

func (t *tracee) describe(fd int) *file {
	f, path := new(file), fmt.Sprintf("/proc/%d/fd/%d", t.tid, fd)
	var stat unix.Stat_t
	flags, err := strconv.ParseUint(procfs.Field(t.read("fdinfo/"+strconv.Itoa(fd)), "flags"), 8, 32)
	if err != nil || unix.Stat(path, &stat) != nil {
		return f
	}
	f.blocks = flags&unix.O_NONBLOCK == 0
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFIFO:
		f.kind, f.least, f.untimed = pipe, 1, true
	case unix.S_IFSOCK:
		f.describeSocket(path)
		t.withCopy(fd, f.askSocket)
	case unix.S_IFCHR:
		device := uint64(stat.Rdev) //nolint:unconvert // it is narrower on some architectures
		if f.describeDevice(device); f.kind == terminal && !t.withCopy(fd, f.askTerminal) && isPseudoTerminal(device) {
			// To open any other terminal again could work its modem lines, or make a new one.
			if again, err := unix.Open(path, unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
				defer unix.Close(again)
				f.askTerminal(again)
			}
		}
	default:
		switch link, _ := os.Readlink(path); link {
		case "anon_inode:[eventfd]", "anon_inode:[timerfd]", "anon_inode:[signalfd]", "anon_inode:inotify":
			f.least, f.untimed = 1, true
		default:
			f.kind = regular
		}
	}
	return f
}

// withCopy calls fn with a copy of a descriptor, and reports whether it did. That takes Linux 5.6, and a container may forbid it.
func (t *tracee) withCopy(fd int, fn func(fd int)) bool {
	process, err := unix.PidfdOpen(t.tracer.pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(process)
	if fd, err = unix.PidfdGetfd(process, fd, 0); err == nil {
		defer unix.Close(fd)
		fn(fd)
	}
	return err == nil
}

// describeSocket tells a stream by its protocol's name, for when there is no copy to ask.
func (f *file) describeSocket(path string) {
	var name [32]byte
	_, _ = unix.Getxattr(path, "system.sockprotoname", name[:])
	switch unix.ByteSliceToString(name[:]) {
	case "TCP", "TCPv6", "MPTCP", "MPTCPv6":
		f.kind = stream
	case "UNIX-STREAM":
		f.kind, f.local = stream, true
	case "UNIX":
		f.local = true
	}
}

func (f *file) askSocket(fd int) {
	f.least = 1
	if kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); kind == unix.SOCK_STREAM {
		least, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT)
		f.kind, f.least = stream, uint64(least)
	}
	if read, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO); err == nil {
		f.readTimeout, f.untimed = time.Duration(read.Nano()), read.Nano() == 0
	}
	if write, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO); err == nil {
		f.writeTimeout = time.Duration(write.Nano())
	}
}

// isPseudoTerminal is true of /dev/pts/N.
func isPseudoTerminal(device uint64) bool {
	return 136 <= unix.Major(device) && unix.Major(device) <= 143
}

// describeDevice goes by the numbers in the kernel's Documentation/admin-guide/devices.txt.
func (f *file) describeDevice(device uint64) {
	const memory, tty, ttyAux, acm, usbSerial, lowDensitySerial = 1, 4, 5, 166, 188, 204
	const zero, full, urandom = 5, 7, 9
	switch major, minor := unix.Major(device), unix.Minor(device); {
	case major == memory && (minor == zero || full <= minor && minor <= urandom):
		f.kind, f.least = endless, everything
	case major == tty, major == ttyAux && minor <= 2, isPseudoTerminal(device), major == acm, major == usbSerial, major == lowDensitySerial:
		f.kind = terminal
	}
}

func (f *file) askTerminal(fd int) {
	_, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	isMaster := err == nil // which is always raw, and answers with the other side's settings
	switch mode, err := unix.IoctlGetTermios(fd, unix.TCGETS); {
	case err != nil:
	case isMaster, mode.Lflag&unix.ICANON != 0:
		f.least, f.untimed = 1, true
	case mode.Cc[unix.VTIME] == 0, mode.Cc[unix.VMIN] == 1: // VTIME then runs only from the first byte
		f.least, f.untimed = uint64(mode.Cc[unix.VMIN]), true
	default:
		f.least, f.readTimeout = uint64(mode.Cc[unix.VMIN]), time.Duration(mode.Cc[unix.VTIME])*100*time.Millisecond
	}
}
