package process_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// during runs fn in a freeze of a program.
func during(t *testing.T, p *testbed.Program, fn func()) {
	t.Helper()
	live, err := process.OpenLive(p.PID)
	check(t, err)
	defer live.Close()
	_, err = live.Freeze(time.Minute, func() error {
		fn()
		return nil
	})
	check(t, err)
}

// cut sends each thread a signal that it ignores. While it is traced, that ends its call.
func cut(t *testing.T, p *testbed.Program) {
	t.Helper()
	during(t, p, func() {
		tasks, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", p.PID))
		for _, task := range tasks {
			tid, _ := strconv.Atoi(filepath.Base(task))
			check(t, unix.Tgkill(p.PID, tid, unix.SIGWINCH))
		}
		testbed.Eventually(t, "every thread stops", func() bool { return strings.Trim(p.States(), "t") == "" })
	})
}

func TestAnIgnoredSignalMovesNoDeadline(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/sched"); err != nil {
		testbed.Inapplicable(t, "this kernel does not tell since when a thread sleeps")
	}
	exe := testbed.CallsTarget(t)
	lines := slices.Collect(strings.Lines(testbed.Run(t, exe, "list")))
	scenes := strings.Fields(lines[len(lines)-1])
	if runtime.GOARCH == "arm64" { // see docs/pauses.md
		scenes = slices.DeleteFunc(scenes, func(scene string) bool { return scene == "vtime" || scene == "io_pgetevents" })
	}
	for _, crowd := range []string{"CROWD=0", "CROWD=70"} { // more than the helper has threads for
		t.Run(crowd, func(t *testing.T) {
			cmd := exec.Command(exe, append([]string{"20000"}, scenes...)...)
			cmd.Env = append(os.Environ(), crowd)
			p := testbed.LaunchCalls(t, cmd)
			time.Sleep(testbed.LongWait() * 6 / 10)
			cut(t, p)
			p.WantUnharmed()
			testbed.Eventually(t, "it is let go", func() bool { return !p.Traced() })
		})
	}
}

// blockIn starts a Python program with one end of a channel as its descriptor 3, and waits until it sleeps.
func blockIn(t *testing.T, end *os.File, program string) *testbed.Program {
	cmd := exec.Command(testbed.Python(t, "debian"), "-IS", "-c",
		"import mmap, os, signal, socket, struct, time\nsignal.signal(signal.SIGPIPE, signal.SIG_DFL)\n"+
			"os.set_blocking(3, True)\nmuch = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE)\nprint('ready', flush=True)\n"+program)
	cmd.ExtraFiles = []*os.File{end}
	p := testbed.Launch(t, cmd)
	end.Close()
	p.Await("ready")
	return p.Settle()
}

func connection(t *testing.T) (ours *net.TCPConn, theirs *os.File) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	ours, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	t.Cleanup(func() { ours.Close() })
	accepted, err := listener.AcceptTCP()
	check(t, err)
	defer accepted.Close()
	theirs, err = accepted.File()
	check(t, err)
	return ours, theirs
}

func wantResult(t *testing.T, p *testbed.Program, want string) {
	t.Helper()
	if got := p.Await("result"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAResetIsNotLostToACutCall(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"s.send(much)", "s.recv_into(much, 0, socket.MSG_WAITALL)"} {
		ours, theirs := connection(t)
		fmt.Fprint(ours, "part")
		p := blockIn(t, theirs, fmt.Sprintf("s = socket.socket(fileno=3)\nn = %s\nbytes(2**26)\ntry: print('result', %[1]s)\nexcept OSError as e: print('result', n > 0, e.strerror)", call))
		cut(t, p)
		p.Settle()
		check(t, ours.SetLinger(0))
		ours.Close()
		wantResult(t, p, "True Connection reset by peer")
	}
}

func TestACutReadLosesNoDescriptor(t *testing.T) {
	t.Parallel()
	for want, rights := range map[string][]byte{"8 0": nil, "8 1": unix.UnixRights(0)} {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		check(t, err)
		t.Cleanup(func() { unix.Close(ends[0]) })
		check(t, unix.Send(ends[0], []byte("part"), 0))
		p := blockIn(t, os.NewFile(uintptr(ends[1]), "socket"), `s = socket.socket(fileno=3)
data, control, *_ = s.recvmsg(8, 64, socket.MSG_WAITALL)
if len(data) < 8:
    more, control, *_ = s.recvmsg(4, 64)
    data += more if control else b''
print('result', len(data), len(control))`)
		cut(t, p)
		p.Settle()
		check(t, unix.Sendmsg(ends[0], []byte("rest"), rights, nil, 0))
		wantResult(t, p, want)
	}
}

func TestATerminalsTimerEndsACutRead(t *testing.T) {
	t.Parallel()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer master.Close()
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	check(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	var mode unix.Termios
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 20, byte(testbed.LongWait()/(100*time.Millisecond))
	check(t, unix.IoctlSetTermios(int(slave.Fd()), unix.TCSETS, &mode))
	p := blockIn(t, slave, "print('result', os.read(3, 20))")
	fmt.Fprint(master, "part")
	cut(t, p.Settle())
	fmt.Fprint(master, "more")
	wantResult(t, p, "b'partmore'")
}

// TestATimedTransferIsNotCut keeps a thread busy in a call that has used up most of its timeout.
func TestATimedTransferIsNotCut(t *testing.T) {
	t.Parallel()
	ours, theirs := connection(t)
	timeout := unix.NsecToTimeval(int64(2 * testbed.LongWait()))
	check(t, unix.SetsockoptTimeval(int(theirs.Fd()), unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout))
	p := blockIn(t, theirs, "print('result', os.write(3, much) > 0)")
	time.Sleep(testbed.LongWait())
	drained := time.Now()
	during(t, p, func() {
		socket, err := ours.File()
		check(t, err)
		defer socket.Close()
		check(t, unix.SetNonblock(int(socket.Fd()), false))
		room := make([]byte, 4<<20)
		for range 50 { // MSG_TRUNC copies nothing, so that the sender seldom waits
			_, _, _ = unix.Recvfrom(int(socket.Fd()), room, unix.MSG_TRUNC|unix.MSG_WAITALL)
		}
		if states := p.States(); states == "t" {
			t.Error("it was stopped")
		}
	})
	if wantResult(t, p, "True"); time.Since(drained) > 2*testbed.LongWait() {
		t.Error("its timeout started over")
	}
}
