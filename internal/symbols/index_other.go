//go:build !linux

package symbols

import "io/fs"

func identity(fs.FileInfo) string { return "" }

func isOwn(string) bool { return false }
