// Package peakrss measures the most memory that a process has held, in bytes.
// Outside Linux every figure is 0.
package peakrss
