package kernel

import (
	"fmt"
	"testing"
)

const (
	locksText = "1: FLOCK  ADVISORY  WRITE 41 fe:00:917 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 42 fe:00:917 0 EOF\n1:  -> FLOCK  ADVISORY  WRITE 43 fe:00:917 0 EOF\n2: OFDLCK ADVISORY  READ -1 00:1f:5 0 9\n"
	tcp6Text  = " 1: 0000000000000000FFFF00000100007F:1F90 B80D0120000000000000000001000000:0050 01 0000000A:00000006 00:00000000 00000000 0 0 777 1"
)

func TestTables(t *testing.T) {
	if got, want := fmt.Sprint(parseLocks(locksText)), "[{FLOCK 917 41 [42 43]} {OFDLCK 5 -1 []}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	s, ok := parseSocket(tcp6Text)
	if got, want := fmt.Sprint(s.local, s.remote, s.unsent, s.unread, s.inode, ok), "127.0.0.1:8080 [2001:db8::1]:80 10 6 777 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzTables(f *testing.F) {
	f.Add(locksText)
	f.Add(tcp6Text)
	f.Add("\x01\x01\x0a\x00............\x08\x00\x02\x00\x07\x00\x00\x00")
	f.Fuzz(func(t *testing.T, text string) {
		parseLocks(text)
		parseUnixSocket([]byte(text))
		if s, ok := parseSocket(text); ok && (!s.local.IsValid() || !s.remote.IsValid()) {
			t.Errorf("%q gives %+v", text, s)
		}
	})
}
