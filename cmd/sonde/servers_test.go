//go:build linux && amd64

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Incidents staged on Debian's own servers.

func connect(t *testing.T, network, address string) (conn net.Conn) {
	testbed.Eventually(t, address+" listens", func() (ok bool) {
		var err error
		conn, err = net.Dial(network, address)
		return err == nil
	})
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestTomcatWithItsPoolBehindOneLock(t *testing.T) {
	jdk, classes := testbed.DebianJava(t), t.TempDir()
	classPath := classes
	for _, part := range []string{"catalina", "coyote", "juli", "util", "util-scan", "api", "servlet-api", "annotations-api", "jaspic-api", "jni"} {
		classPath += ":" + testbed.NeedFile(t, "/usr/share/java/tomcat10-"+part+".jar", "libtomcat10-java")
	}
	jdk.Run("javac", "-g", "-cp", classPath, "-d", classes, testbed.Workload(t, "causes", "Shop.java"))
	database, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	p := testbed.Launch(t, exec.Command(jdk.Tool("java"), "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-cp", classPath, "Shop", strconv.Itoa(database.Addr().(*net.TCPAddr).Port)))
	port := p.Await("ready")
	wantCause(t, `^Nothing stands out`, p.Arg())
	for range 25 {
		fmt.Fprint(connect(t, "tcp", "127.0.0.1:"+port), "GET / HTTP/1.0\r\n\r\n")
	}
	wantCause(t, `^19 threads wait in Shop.doGet \(Shop.java:\d+\) for Shop\$Cart Shop.cart, held by \d+ "http-nio-\S+", which waits in Shop.query \(Shop.java:\d+\) to read from `+
		database.Addr().String()+`(.*\n)+None of the 20 threads named "http-nio-\S+-exec-\*" is free`, p.Arg())
}

func TestNginxLoggingToAFullFIFO(t *testing.T) {
	nginx, dir := testbed.NeedFile(t, "/usr/sbin/nginx", "nginx-light"), t.TempDir()
	fifo, socket := filepath.Join(dir, "access.log"), filepath.Join(dir, "s")
	if err := syscall.Mkfifo(fifo, 0o666); err != nil {
		t.Fatal(err)
	}
	shipper := testbed.Launch(t, exec.Command("sh", "-c", `exec sleep 1000 <"$0"`, fifo))
	var temporary strings.Builder
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		fmt.Fprintf(&temporary, "%s_temp_path %s;", kind, dir)
	}
	config := testbed.Write(t, dir, "nginx.conf", fmt.Sprintf(
		`daemon off; pid %s/pid; events {} http { %s server { listen unix:%s; access_log %s; return 204; } }`, dir, &temporary, socket, fifo))
	p := testbed.Launch(t, exec.Command(nginx, "-e", os.DevNull, "-c", config))
	client := connect(t, "unix", socket)
	wantCause(t, `^Nothing stands out`, "--tree", p.Arg())
	_ = client.SetWriteDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(client, strings.Repeat("GET /"+strings.Repeat("x", 2000)+" HTTP/1.1\r\nHost: shop\r\n\r\n", 40))
	wantCause(t, `"nginx" waits .* to write to the full FIFO `+fifo+`, whose other end is in process `+shipper.Arg()+` "sleep", which is sleeping`, "--tree", p.Arg())
}

func startRedis(t *testing.T) (server *testbed.Program, socket string) {
	socket = filepath.Join(t.TempDir(), "s")
	server = testbed.Launch(t, exec.Command(testbed.Need(t, "redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""))
	connect(t, "unix", socket)
	return server, socket
}

func TestClientOfAStoppedRedis(t *testing.T) {
	server, socket := startRedis(t)
	wantCause(t, `^Nothing stands out`, server.Arg())
	client := testbed.Launch(t, exec.Command(testbed.Need(t, "redis-cli"), "-s", socket, "-r", "-1", "-i", "0.005", "ping"))
	client.Await("PONG")
	// It is in epoll_wait at nearly every look.
	wantCause(t, `in 3 looks, [1-9] working, 0 spinning`, "--repeat", "3", "--every", "50ms", server.Arg())
	server.Signal(syscall.SIGSTOP)
	wantCause(t, `to read from the Unix socket `+socket+`, whose other end is in process `+server.Arg()+` "redis-server", which is stopped\n  \d+ bytes not read by the peer`, client.Arg())
}

func TestBusyProgramsHaveNoDeadlock(t *testing.T) {
	_, socket := startRedis(t)
	for name, command := range map[string][]string{
		"pipes and children": {"sh", "-c", `while :; do x=$(head -c 300000 /dev/zero | tr '\0' x | cat); done`},
		"file locks":         {"sh", "-c", `for i in 1 2 3; do while :; do flock a flock b true; done & done; wait`},
		"sockets":            {"redis-cli", "-s", socket, "-r", "-1", "del", "key"},
		"mutexes":            {testbed.NativeCases(t, "gcc"), "contend"},
	} {
		p := testbed.Launch(t, exec.Command("sh", append([]string{"-c", `exec "$@" >/dev/null`, "sh"}, command...)...))
		for range testbed.Rounds(15, 300) {
			dumps, err := sonde.Stacks(t.Context(), p.Arg(), sonde.Options{NamesOnly: true}, sonde.StackOptions{Tree: true})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, d := range dumps {
				if len(d.Cycles) > 0 {
					t.Fatalf("%s: %+v", name, d.Findings)
				}
			}
		}
		p.Kill()
	}
}
