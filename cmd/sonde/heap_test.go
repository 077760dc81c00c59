//go:build linux && amd64

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func heapScene(t *testing.T, dir string) []string {
	jdk := testbed.Java(t, 21)
	live := jdk.StartLeak("200000")
	return []string{"core.4121", jdk.StartLeak("200000").Crash(syscall.SIGABRT), "java_pid4121.hprof", jdk.DumpHeap(live), "4121", live.Arg()}
}

// wantHeap runs sonde heap, whose output must have each pattern, and returns it.
func wantHeap(t *testing.T, args []string, patterns ...string) string {
	t.Helper()
	stdout, stderr, code := runSonde(t, append([]string{"heap"}, args...)...)
	for _, pattern := range patterns {
		if code != 0 || stderr != "" || !regexp.MustCompile("(?m)"+pattern).MatchString(stdout) {
			t.Fatalf("%v: want %s in:\n%.4000s%s", args, pattern, stdout, stderr)
		}
	}
	return stdout
}

func TestHeapOfAnHPROFFile(t *testing.T) {
	for _, c := range []struct {
		release int
		options []string
	}{
		{8, nil}, {17, []string{"-XX:-UseCompressedOops"}}, {25, []string{"-XX:+UseCompactObjectHeaders"}},
	} {
		t.Run(fmt.Sprint(c.release), func(t *testing.T) {
			jdk := testbed.Java(t, c.release)
			p := jdk.StartLeak("20000", c.options...)
			dump, histogram := jdk.DumpHeap(p), jdk.Run("jcmd", p.Arg(), "GC.class_histogram")
			out := wantHeap(t, []string{dump},
				`% static Leak.sessions\n +java.util.HashMap 0x\w+ of 20,000 entries: mostly `, `% static Leak.chain\n +Leak\$Link 0x\w+: mostly 1,000,000 `,
				`16.8 MB .* static Leak.(left|right) → shared\n +long\[\] 0x\w+ of 2,097,152 elements\n +shared with static Leak.(left|right) → shared$`,
				`8.4 MB .* thread "holder", a variable of Leak.hold$`, `4.2 MB .* thread "holder" → threadLocals → table → \[\] → value$`)
			if strings.Contains(out, "Leak.weak") {
				t.Errorf("what is weakly held has an owner:\n%s", out)
			}

			// The file has no sizes, and the JVM's own count is the oracle.
			var report struct {
				Classes []struct {
					Name             string
					Instances, Bytes int
				}
			}
			saved := wantHeap(t, []string{dump, "--json", "--class", "Leak$*"}, `"holders"`)
			if err := json.Unmarshal([]byte(saved), &report); err != nil || len(report.Classes) < 3 {
				t.Fatal(err, saved)
			}
			for _, class := range report.Classes {
				if row := fmt.Sprintf(` %d +%d +%s\n`, class.Instances, class.Bytes, regexp.QuoteMeta(class.Name)); !strings.Contains(class.Name, "Lambda") && !regexp.MustCompile(row).MatchString(histogram) {
					t.Errorf("the JVM does not count %+v", class)
				}
			}
			session := regexp.MustCompile(`"class":"Leak\$Session"[^{}]*"example":"(\w+)"`).FindStringSubmatch(saved)[1]
			wantHeap(t, []string{dump, "--object", session}, `^  static Leak.sessions → table → \[\d+\] → (next → )?value$`, `^  user = \S+ 0x\w+ "user-\d+"$`)
			if c.release == 17 {
				testHeapFiles(t, dump, jdk.DumpHeap(jdk.StartLeak("40000", c.options...)))
			}
		})
	}
}

func testHeapFiles(t *testing.T, small, large string) {
	dir := t.TempDir()
	const grown = `\n\n +\+[\d.]+ MB grown static Leak.sessions\n.* of 40,000 entries \(\+20,000\), now `
	wantHeap(t, []string{small, large}, grown)
	saved := wantHeap(t, []string{small, "--json"}, `"entries":20000,`)
	uncounted := testbed.Write(t, dir, "uncounted.json", regexp.MustCompile(`"entries":\d+,`).ReplaceAllString(saved, ""))
	wantHeap(t, []string{uncounted, large}, `grown static Leak.sessions\n.* of 40,000 entries, now `)
	wantHeap(t, []string{small, large, "--json"}, `"entries":40000,`, `"entries_growth":20000\b`)
	sessions := regexp.MustCompile(`"address":"(\w+)","class":"java.util.HashMap"[^{}]*"entries":20000,`).FindStringSubmatch(saved)[1]
	wantHeap(t, []string{small, "--object", sessions}, `^java.util.HashMap 0x\w+ of 20,000 entries: `)
	wantHeap(t, []string{small, "--object", sessions, "--json"}, `"object":\{[^{}]*"entries":20000,`)
	wantHeap(t, []string{testbed.Write(t, dir, "saved.json", "\ufeff"+strings.ReplaceAll(saved, "\n", "\r\n")), large}, grown)

	script(t, dir, `gzip -1 <"$1" >heap.gz; head -c 20000000 "$1" >short; echo '{}' >other`, small)
	wantHeap(t, []string{dir + "/heap.gz"}, "static Leak.sessions")
	for want, args := range map[string][]string{
		"cut short":                      {dir + "/short"},
		"neither a core nor an HPROF":    {dir + "/other"},
		"not what 'sonde heap --json'":   {dir + "/other", small},
		"no object starts at 0x8":        {small, "--object", "0x8"},
		"--pause allows stopping the pr": {"pid:1"},
	} {
		if _, stderr, code := runSonde(t, append([]string{"heap"}, args...)...); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit %d, want %q in %q", args, code, want, stderr)
		}
	}
}
