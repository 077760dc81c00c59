// Package diff compares compiled code. It is quiet about what only moved, and
// doubt never reads as "same".
//
// It reads the model of package code and knows no file format.
package diff
