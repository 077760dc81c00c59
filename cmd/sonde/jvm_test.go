package main

import (
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// TestJVM gives its scripts a JVM that runs Target, as $PID, and the core of
// another, as $CORE, compressed as systemd-coredump keeps it.
func TestJVM(t *testing.T) {
	jdk := testbed.AnyJava(t, 21)
	classes := jdk.Compile("Target")
	args := []string{"-Xbatch", "-XX:+UseSerialGC", "-Ddb.password=hunter2", "-Dbell=\a", "-XX:OnError=notify --token=hunter2", "Target", "3", "6", "1000"}
	live := jdk.Start(classes, args...)
	core := jdk.Start(classes, append([]string{"-Xint"}, args...)...).Crash(syscall.SIGABRT)
	testbed.Run(t, "zstd", "-q", "-1", "--rm", core)
	runScripts(t, "jvm", nil, func(env *testscript.Env) error {
		env.Setenv("PID", live.Arg())
		env.Setenv("CORE", core+".zst")
		env.Setenv("LIBJVM", jdk.Library())
		return nil
	})
}
