package symbols

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/debuginfod"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// A stripped program, with the debug file that was split from it.
type stripped struct {
	path    string
	debug   string // the file's content
	id      []byte
	address uint64 // of a static function
}

func buildStripped(t *testing.T, build, objcopyFlags string) stripped {
	t.Helper()
	s := stripped{path: buildShapes(t, build)}
	whole := openTable(t, s.path, nil)
	for symbol := range whole.Functions() {
		if Demangle(symbol.Name) == "geometry::local_function(int)" {
			s.address, s.id = symbol.Start, whole.buildID
		}
	}
	runIn(t, filepath.Dir(s.path), "sh", "-c", "mv shapes whole && objcopy "+objcopyFlags+" --only-keep-debug whole linked.debug && "+
		"objcopy "+objcopyFlags+" --strip-all --add-gnu-debuglink=linked.debug whole shapes && mv linked.debug kept")
	s.debug = string(testbed.Read(t, filepath.Join(filepath.Dir(s.path), "kept")))
	return s
}

func (s stripped) idPath() string { return fmt.Sprintf(".build-id/%x/%x.debug", s.id[:1], s.id[1:]) }

// check says whether the function is to be named, and what the only warning holds.
func (s stripped) check(t *testing.T, table *Table, named bool, warning string) {
	t.Helper()
	got := table.Locate(s.address)
	if named != (len(got) > 0) || named && (got[len(got)-1].Function != "geometry::local_function(int)" || got[0].Line == 0) {
		t.Errorf("got %v, want named = %v", got, named)
	}
	if all := table.Warnings(); (warning == "") != (len(all) == 0) || len(all) > 1 || !strings.Contains(strings.Join(all, ""), warning) {
		t.Errorf("got warnings %q, want %q", all, warning)
	}
}

func TestDebugFileSearch(t *testing.T) {
	program, other := buildStripped(t, "g++", ""), buildStripped(t, "g++ -O1", "")
	for _, place := range []string{
		"root/usr/lib/debug/" + program.idPath(), "root/opt/linked.debug", "root/opt/.debug/linked.debug",
		"root/usr/lib/debug/opt/linked.debug", "dir/" + program.idPath(), "dir/linked.debug", "dir/opt/linked.debug", "dir/shapes.debug",
	} {
		t.Run(place, func(t *testing.T) {
			top := t.TempDir()
			open := func() *Table {
				table := New(openTable(t, program.path, nil).file, "/opt/shapes", &Search{
					Open: func(path string) (*os.File, error) { return os.Open(filepath.Join(top, "root", path)) },
					Dirs: []string{filepath.Join(top, "dir")},
				})
				t.Cleanup(table.Close)
				return table
			}
			program.check(t, open(), false, "")
			testbed.Write(t, top, place, other.debug)
			program.check(t, open(), false, filepath.Base(place)+" is not used: it is from another build")
			testbed.Write(t, top, place, program.debug[:1000])
			program.check(t, open(), false, "truncated")
			testbed.Write(t, top, place, program.debug)
			program.check(t, open(), true, "")
		})
	}
	t.Run("without the module's file", func(t *testing.T) {
		dir := t.TempDir()
		testbed.Write(t, dir, program.idPath(), program.debug)
		table := NewByID(program.id, "/gone/shapes", &Search{Dirs: []string{dir}})
		defer table.Close()
		table.Prefetch(program.address)
		program.check(t, table, true, "")
	})
}

func TestDebugLinkChecksum(t *testing.T) {
	program := buildStripped(t, "g++", "-R .note.gnu.build-id")
	testbed.Write(t, filepath.Dir(program.path), "linked.debug", program.debug+"x")
	program.check(t, openTable(t, program.path, nil), false, "checksum")
	testbed.Write(t, filepath.Dir(program.path), "linked.debug", program.debug)
	program.check(t, openTable(t, program.path, nil), true, "")
}

func TestMiniDebugInfo(t *testing.T) {
	testbed.Need(t, "xz")
	program := buildStripped(t, "g++", "")
	runIn(t, filepath.Dir(program.path), "sh", "-c", "objcopy --strip-debug kept mini && xz mini && objcopy --add-section .gnu_debugdata=mini.xz shapes")
	got, want := openTable(t, program.path, nil).Locate(program.address+1), []Location{{Function: "geometry::local_function(int)"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMissingCompanionsAreNamed(t *testing.T) {
	other := filepath.Dir(buildShapes(t, "g++ -O1 -gsplit-dwarf -DWHOLE= -Dwidth=w"))
	for _, c := range []struct{ build, script, warning string }{
		{"g++ -gsplit-dwarf", "rm one.dwo two.dwo", "one.dwo is missing"},
		{"g++ -gsplit-dwarf", "cp '" + other + "'/*.dwo .", "one.dwo is from another build"},
		{"g++", "cp shapes twin && " + testbed.Need(t, "dwz") + " -m common shapes twin && rm common", "supplementary debug file common"},
	} {
		program := buildShapes(t, c.build)
		runIn(t, filepath.Dir(program), "sh", "-c", c.script)
		table := openTable(t, program, nil)
		if names := functionNames(table); !names["second(int)"] || !strings.Contains(strings.Join(table.Warnings(), "\n"), c.warning) {
			t.Errorf("%s: names %v, warnings %q", c.script, names, table.Warnings())
		}
	}
}

func TestDebuginfod(t *testing.T) {
	program, other := buildStripped(t, "g++", ""), buildStripped(t, "g++ -O1", "")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch strings.TrimSuffix(r.URL.Path, fmt.Sprintf("/buildid/%x/debuginfo", program.id)) {
		case "/right":
			fmt.Fprint(w, program.debug)
		case "/wrong":
			fmt.Fprint(w, other.debug)
		case "/cut":
			w.Header().Set("Content-Length", fmt.Sprint(len(program.debug)))
			fmt.Fprint(w, program.debug[:2000])
		case "/silent":
			<-r.Context().Done()
		case "/busy":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	cache := t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", cache)
	t.Setenv("DEBUGINFOD_URLS", server.URL+"/right")
	ask := func(paths ...string) *Table {
		search := &Search{}
		for _, path := range paths {
			search.Debuginfod = append(search.Debuginfod, strings.Replace(server.URL, "//", "//user:hunter2@", 1)+path)
		}
		return openTable(t, program.path, search)
	}

	if program.check(t, ask(), false, ""); requests.Load() != 0 {
		t.Error("the network was used without being asked for")
	}
	program.check(t, ask("/none"), false, "")
	program.check(t, ask("/wrong"), false, "from another build")
	program.check(t, ask("/cut"), false, "unexpected EOF")
	busy := ask("/busy")
	if program.check(t, busy, false, "status 503"); strings.Contains(busy.Warnings()[0], "hunter2") {
		t.Errorf("the password is in %q", busy.Warnings())
	}
	usual := debuginfod.StallLimit
	debuginfod.StallLimit = 20 * time.Millisecond
	program.check(t, ask("/silent"), false, "sent nothing")
	debuginfod.StallLimit = usual
	if left, _ := filepath.Glob(filepath.Join(cache, "*", "*")); len(left) > 0 {
		t.Errorf("failed downloads left %q", left)
	}

	abandoned := ask("/silent")
	abandoned.Prefetch(program.address)
	abandoned.Close() // must not wait for the server

	program.check(t, ask("/none", "/right/"), true, "")
	program.check(t, ask("/busy"), true, "") // from the cache
}
