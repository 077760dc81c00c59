package sonde

import (
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestUnreadRuntimeNames(t *testing.T) {
	for file, want := range map[string]string{
		"libruby-3.1.so.3.1.2": "Ruby", "php-fpm8.2": "PHP", "libphp8.2.so": "PHP", "beam.smp": "Erlang", "libluajit-5.1.so.2": "LuaJIT",
		"bundler": "", "libc.so.6": "", "phpstorm": "",
	} {
		if got := unreadRuntime(file); got != want {
			t.Errorf("%s is %q, want %q", file, got, want)
		}
	}
}

func TestUnreadRuntimeGetsOneLine(t *testing.T) {
	perl := testbed.Start(t, testbed.Need(t, "perl"), "-e", `$| = 1; print "ready\n"; <STDIN>`)
	p, err := OpenPID(perl.PID, Options{NamesOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		t.Fatal(err)
	}
	if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "runs Perl") || len(d.Threads[0].Frames) == 0 {
		t.Errorf("warnings %q, and %d frames", d.Warnings, len(d.Threads[0].Frames))
	}
}
