package ar

import (
	"fmt"
	"strings"
	"testing"
)

func member(name, data string) string {
	return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", name, 0, 0, 0, 644, len(data), data) + strings.Repeat("\n", len(data)%2)
}

var archives = map[string]string{
	magic + member("/", "index") + member("//", "a_rather_long_name.o/\n") + member("a.o/", "one") + member("/0", "four"): "a.o=one a_rather_long_name.o=four",
	magic + member("#1/12", "__.SYMDEF\x00\x00\x00") + member("#1/8", "name.o\x00\x00bsd"):                                "name.o=bsd",
	thinMagic + member("//", "dir/a.o/\n") + strings.TrimSuffix(member("/0", "xx"), "xx"):                                 "dir/a.o=",
	magic:                                "",
	magic + member("a.o/", "whole")[:62]: "truncated",
	magic + member("/9", ""):             "outside its table",
	magic + "short":                      "truncated",
}

func TestMembers(t *testing.T) {
	for archive, want := range archives {
		members, err := Members("lib.a", []byte(archive))
		var got []string
		for _, m := range members {
			got = append(got, m.Name+"="+string(m.Data))
		}
		if err != nil && (want == "" || !strings.Contains(err.Error(), want)) || err == nil && strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v; want %q", archive, got, err, want)
		}
	}
}

func FuzzMembers(f *testing.F) {
	for archive := range archives {
		f.Add([]byte(archive))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		members, _ := Members("fuzz", data)
		_, _ = MemberAt("fuzz", data, uint64(len(data)/2)) // it must not panic
		total := 0
		for _, m := range members {
			total += len(m.Data)
		}
		if total > len(data) {
			t.Errorf("%d bytes of members in %d", total, len(data))
		}
	})
}
