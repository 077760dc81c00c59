package host

import (
	"slices"
	"strings"
	"testing"
)

func TestFallbacks(t *testing.T) {
	for rid, want := range map[string]string{
		"win10-x64":         "win10-x64 win-x64 win any",
		"win":               "win any",
		"osx.13-arm64":      "osx.13-arm64 osx-arm64 osx unix-arm64 unix any",
		"ubuntu.22.04-x64":  "ubuntu.22.04-x64 linux-x64 linux unix-x64 unix any",
		"alpine.3.18-arm64": "alpine.3.18-arm64 linux-musl-arm64 linux-musl linux-arm64 linux unix-arm64 unix any",
		"nonsense":          "", "windows-x64": "", "linux-amd64": "", "-": "",
	} {
		got, err := Fallbacks(rid)
		if strings.Join(slices.Compact(got), " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", rid, got, err, want)
		}
	}
}
