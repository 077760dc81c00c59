//go:build linux && amd64

package main

import (
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestVirtualThreadsOnOneSemaphore(t *testing.T) {
	jdk := testbed.Java(t, 25)
	p := jdk.Start(jdk.Compile("Crowd"), "Crowd")
	stdout := wantCause(t, `^10,000 virtual threads wait in Crowd.lambda\$main\$0 \(Crowd.java:\d+\) for java.util.concurrent.Semaphore\$NonfairSync Crowd.permits$`, p.Arg())
	_, threads, _ := strings.Cut(stdout, "Crowd.permits\n")
	if groups := strings.Count(threads, "Crowd.lambda$main$0"); groups != 1 {
		t.Errorf("they are in %d groups:\n%.4000s", groups, stdout)
	}
}
