package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

var errNotServed = errors.New("the server does not have the file")

// get opens a path on a server. It leaves the URL out of its errors, since that may hold a password.
func (c *Client) get(ctx context.Context, server, path string) (io.ReadCloser, error) {
	request, err := newRequest(ctx, strings.TrimSuffix(server, "/")+path)
	if err == nil && request.URL.Scheme == "file" {
		file, err := mapfile.OpenRegular(request.URL.Path)
		if errors.Is(err, fs.ErrNotExist) {
			err = errNotServed
		}
		return file, err
	}
	var response *http.Response
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		c.unreachable.Store(server, nil)
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	response.Body.Close()
	switch response.StatusCode {
	case http.StatusNotFound:
		return nil, errNotServed
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, advice.Errorf("it answered with status %d; put its login in the file that DEBUGINFOD_HEADERS_FILE names", response.StatusCode)
	}
	return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
}

func newRequest(ctx context.Context, address string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	file := os.Getenv("DEBUGINFOD_HEADERS_FILE")
	if err != nil || file == "" {
		return request, err
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", err)
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		switch name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); {
		case name == "" || name[0] == '#':
		case !ok || strings.ContainsRune(line, 0):
			return nil, advice.Errorf("line %d of %s is no header; write Name: value, in UTF-8", i+1, file)
		default:
			request.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return request, nil
}

// hostOf names a server without any password or token in its URL.
func hostOf(server string) string {
	if parsed, err := url.Parse(server); err == nil && parsed.Host != "" {
		return parsed.Host
	}
	return "a debuginfod server"
}
