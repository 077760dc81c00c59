//go:build linux

package golang_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Debian's etcd is stripped. Nothing reads its log, so one request blocks in writing it, and the others on the logger's lock.
func TestEtcdWithItsLogUnread(t *testing.T) {
	address := freeAddress(t)
	client, peer := "http://"+address, "http://"+freeAddress(t)
	p := launch(t, testbed.NeedFile(t, "/usr/bin/etcd", "etcd-server"), "--enable-v2", "--debug", "--log-outputs", "stdout", "--listen-client-urls", client,
		"--advertise-client-urls", client, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	testbed.Eventually(t, "it answers", func() bool {
		response, err := http.Get(client + "/v2/keys")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	testbed.Eventually(t, "nothing stands out", func() bool { // it may be caught at its heartbeat
		d := dump(t, p.Arg())
		return len(d.Findings) == 0 && len(d.Warnings) == 0 && len(d.Threads) > 30
	})

	log, err := syscall.Open(fmt.Sprintf("/proc/%d/fd/1", p.PID), syscall.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	for err == nil {
		_, err = syscall.Write(log, []byte("\n"))
	}
	syscall.Close(log)
	const requests = 30
	for range requests {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET /v2/keys HTTP/1.1\r\nHost: etcd\r\n\r\n")
	}
	var d *stack.Dump
	testbed.Eventually(t, "the requests queue up", func() bool {
		d = dump(t, p.Arg())
		return slices.ContainsFunc(d.Findings, func(f stack.Finding) bool { return len(f.Threads) >= requests-1 }) && strings.Contains(findings(d), "full pipe")
	})
	t.Log(findings(d))
	wantFinding(t, d, "goroutines wait ...for sync.Mutex 0x")
	want(t, d, "os.(*File).Write... ... github.com/coreos/pkg/capnslog.(*PackageLogger).internalLog")
}
