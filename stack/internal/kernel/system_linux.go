package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/binread"
)

// identify asks for nothing that a network file system would have to fetch: it may be the very thing that hangs.
func identify(path string) (identity, bool) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC|unix.AT_NO_AUTOMOUNT, unix.STATX_TYPE|unix.STATX_INO, &stat) != nil {
		return identity{}, false
	}
	file := identity{major: stat.Dev_major, minor: stat.Dev_minor, inode: stat.Ino}
	if stat.Mode&unix.S_IFMT == unix.S_IFIFO {
		file.mode = fs.ModeNamedPipe
	}
	return file, true
}

// protocolOf returns a word such as "TCP" or "UNIX-STREAM" for the socket at a path.
func protocolOf(path string) string {
	var name [32]byte
	n, _ := unix.Getxattr(path, "system.sockprotoname", name[:])
	return strings.TrimRight(string(name[:max(n, 0)]), "\x00")
}

// unixSockets asks about the Unix sockets of one network namespace.
type unixSockets struct {
	fd  int
	err error
}

func openUnixSockets(pid int, namespace string) *unixSockets {
	s := &unixSockets{fd: -1}
	open := func() {
		s.fd, s.err = unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	}
	if own, _ := os.Readlink("/proc/thread-self/ns/net"); own == namespace {
		open()
		return s
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good: the thread ends with the goroutine, in the other namespace
		file, err := os.Open(procPath(pid, "ns/net"))
		if err == nil {
			defer file.Close()
			err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
		}
		if err != nil {
			s.err = fmt.Errorf("it is in another network namespace: %w", err)
			return
		}
		open()
	}()
	<-done
	return s
}

func (s *unixSockets) close() {
	if s.err == nil {
		_ = unix.Close(s.fd)
	}
}

// ask sends a unix_diag_req for one socket.
func (s *unixSockets) ask(inode uint64) (unixSocket, error) {
	if s.err != nil {
		return unixSocket{}, s.err
	}
	const showName, showPeer, showQueues, anyState, noCookie = 0x1, 0x4, 0x10, ^uint32(0), ^uint32(0)
	request, _ := binary.Append(nil, binary.LittleEndian, []uint32{40, unix.SOCK_DIAG_BY_FAMILY | unix.NLM_F_REQUEST<<16, 0, 0,
		unix.AF_UNIX, anyState, uint32(inode), showName | showPeer | showQueues, noCookie, noCookie})
	if _, err := unix.Write(s.fd, request); err != nil {
		return unixSocket{}, err
	}
	var answer [512]byte
	n, _, err := unix.Recvfrom(s.fd, answer[:], unix.MSG_DONTWAIT)
	if err != nil {
		return unixSocket{}, err
	}
	messages, err := syscall.ParseNetlinkMessage(answer[:n])
	if err != nil || len(messages) == 0 || messages[0].Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return unixSocket{}, errors.New("it has been closed, or the kernel has no unix_diag")
	}
	return parseUnixSocket(messages[0].Data), nil
}

// parseUnixSocket reads a unix_diag_msg and its attributes.
func parseUnixSocket(message []byte) (s unixSocket) {
	const headerSize, attrName, attrPeer, attrQueues = 16, 0, 2, 4
	if len(message) < headerSize {
		return s
	}
	s.listening = message[2] == stateListen
	for rest := message[headerSize:]; len(rest) >= 4; {
		size, kind := int(binary.LittleEndian.Uint16(rest)), binary.LittleEndian.Uint16(rest[2:])
		if size < 4 || size > len(rest) {
			break
		}
		value := binread.New("", rest[4:size])
		switch kind {
		case attrName: // one that starts with a NUL is abstract
			s.path = strings.ReplaceAll(strings.TrimRight(string(rest[4:size]), "\x00"), "\x00", "@")
		case attrPeer:
			s.connected, s.peer = true, uint64(value.U32())
		case attrQueues:
			s.unread = uint64(value.U32())
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return s
}
