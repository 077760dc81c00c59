//go:build !linux

package procfs

// Program is empty where there is no /proc.
func Program(int) string { return "" }
