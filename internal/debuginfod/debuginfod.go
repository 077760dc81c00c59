// Package debuginfod fetches ELF files by build ID, with the settings and the
// cache of elfutils' client (debuginfod-client-config(7)).
package debuginfod

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

const maxDownload = 16 << 30

// StallLimit is how long a server may send nothing. It may have to unpack a
// package before its first byte. Tests shorten it.
var StallLimit = 60 * time.Second

// A Kind is one of the files that a build ID names.
type Kind string

// The kinds, as the protocol and the cache name them.
const (
	DebugInfo  Kind = "debuginfo"
	Executable Kind = "executable" // or library
)

// A Client asks its servers in order. It is safe for concurrent use. A nil one finds nothing.
type Client struct {
	servers     []string
	unreachable sync.Map // servers that are not asked again
}

// New returns a client for the words of $DEBUGINFOD_URLS, or nil if they name no server.
func New(words []string) *Client {
	var servers []string
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "ima:"): // a policy for signatures, which elfutils too may be built without
		case strings.Contains(word, "://"):
			servers = append(servers, word)
		default:
			servers = append(servers, "http://"+word)
		}
	}
	if servers == nil {
		return nil
	}
	return &Client{servers: servers}
}

// Find returns the path in the cache of a whole file with that build ID.
// It warns of each failure, other than that a server lacks the file.
func (c *Client) Find(ctx context.Context, kind Kind, id []byte, warn func(error)) (path string, ok bool) {
	const maxID = 64
	if c == nil || len(id) == 0 || len(id) > maxID {
		return "", false
	}
	dir, err := cacheDir()
	if err != nil {
		warn(advice.Errorf("debuginfod is not used: %w; set DEBUGINFOD_CACHE_PATH", err))
		return "", false
	}
	path = filepath.Join(dir, hex.EncodeToString(id), string(kind))
	if checkID(path, id) == nil {
		return path, true
	}
	for _, server := range c.servers {
		if _, down := c.unreachable.Load(server); down {
			continue
		}
		switch err := c.fetch(ctx, server, kind, id, path); {
		case err == nil:
			return path, true
		case !errors.Is(err, errNotServed):
			warn(fmt.Errorf("no %s from %s: %w", kind, hostOf(server), err))
		}
	}
	return "", false
}

// cacheDir returns the cache that gdb and elfutils use too.
func cacheDir() (string, error) {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "debuginfod_client"), err
}

func checkID(path string, id []byte) error {
	file, err := elf.Open(path)
	if err != nil {
		return errors.New("what it sent is not a whole ELF file")
	}
	defer file.Close()
	if got := file.BuildID(); !bytes.Equal(got, id) {
		return fmt.Errorf("what it sent is from another build (its build ID is %x, not %x)", got, id)
	}
	return nil
}

// fetch puts a server's file at path, once it is whole and has the right ID.
func (c *Client) fetch(ctx context.Context, server string, kind Kind, id []byte, path string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(StallLimit, func() {
		c.unreachable.Store(server, nil)
		cancel(fmt.Errorf("it sent nothing for %v", StallLimit))
	})
	defer stalled.Stop()
	body, err := c.get(ctx, server, fmt.Sprintf("/buildid/%x/%s", id, kind))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer body.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, done := atomicfile.Stage(path)
	defer done()
	err = atomicfile.Write(temp, atomicfile.Private, func(w io.Writer) error {
		n, err := io.Copy(w, io.TeeReader(io.LimitReader(body, maxDownload), rewinder{stalled}))
		if n == maxDownload {
			return fmt.Errorf("the file is over %d GiB", maxDownload>>30)
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	if err != nil {
		return err
	}
	if err := checkID(temp, id); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// A rewinder restarts the stall timer whenever bytes arrive.
type rewinder struct{ *time.Timer }

func (r rewinder) Write(p []byte) (int, error) {
	r.Reset(StallLimit)
	return len(p), nil
}
