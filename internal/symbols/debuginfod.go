package symbols

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

const maxDownload = 16 << 30

// stallLimit is how long a server may send nothing. It may have to unpack a
// package before its first byte.
var stallLimit = 60 * time.Second

var errNotServed = errors.New("the server does not have the file")

// download returns a debug file from debuginfod's cache or servers.
func (t *Table) download(id []byte) foundFile {
	const maxID = 64
	if len(t.search.Debuginfod) == 0 || len(id) == 0 || len(id) > maxID {
		return foundFile{}
	}
	dir, err := cacheDir()
	if err != nil {
		t.warnf("debuginfod is not used: %v; set DEBUGINFOD_CACHE_PATH", err)
		return foundFile{}
	}
	cached := ours(dir, hex.EncodeToString(id), "debuginfo")
	file, err := openWithID(cached.path, id)
	for _, server := range t.search.Debuginfod {
		if _, down := t.search.unreachable.Load(server); err == nil || down {
			continue
		}
		if err = t.fetch(server, id, cached.path); err == nil {
			file, err = openWithID(cached.path, id)
		}
		if err != nil && !errors.Is(err, errNotServed) {
			t.warnf("no debug file from %s: %v", hostOf(server), err)
		}
	}
	if err != nil {
		return foundFile{}
	}
	t.keep(file)
	// What the file says of other files is no more ours than the target is.
	return foundFile{file, inTarget(t.path)}
}

// cacheDir returns the cache that gdb and elfutils use too.
func cacheDir() (string, error) {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "debuginfod_client"), err
}

// hostOf names a server without any password or token in its URL.
func hostOf(server string) string {
	if parsed, err := url.Parse(server); err == nil && parsed.Host != "" {
		return parsed.Host
	}
	return "a debuginfod server"
}

func openWithID(path string, id []byte) (*elf.File, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, errors.New("what it sent is not a whole ELF file")
	}
	if got := file.BuildID(); !bytes.Equal(got, id) {
		file.Close()
		return nil, fmt.Errorf("what it sent is from another build (its build ID is %x, not %x)", got, id)
	}
	return file, nil
}

// fetch puts a server's file at path, once it is whole and has the right ID.
func (t *Table) fetch(server string, id []byte, path string) error {
	ctx, cancel := context.WithCancelCause(t.ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(stallLimit, func() {
		t.search.unreachable.Store(server, nil)
		cancel(fmt.Errorf("it sent nothing for %v", stallLimit))
	})
	defer stalled.Stop()
	response, err := get(ctx, fmt.Sprintf("%s/buildid/%x/debuginfo", strings.TrimSuffix(server, "/"), id))
	if err != nil {
		t.search.unreachable.Store(server, nil)
		return cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errNotServed
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, done := atomicfile.Stage(path)
	defer done()
	err = atomicfile.Write(temp, atomicfile.Private, func(w io.Writer) error {
		n, err := io.Copy(w, io.TeeReader(io.LimitReader(response.Body, maxDownload), rewinder{stalled}))
		if n == maxDownload {
			return fmt.Errorf("the file is over %d GiB", maxDownload>>30)
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	if err != nil {
		return err
	}
	file, err := openWithID(temp, id)
	if err != nil {
		return err
	}
	file.Close()
	return os.Rename(temp, path)
}

// get leaves the URL out of its errors, since it may hold a password.
func get(ctx context.Context, address string) (response *http.Response, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return response, err
}

// A rewinder restarts the stall timer whenever bytes arrive.
type rewinder struct{ *time.Timer }

func (r rewinder) Write(p []byte) (int, error) {
	r.Reset(stallLimit)
	return len(p), nil
}
