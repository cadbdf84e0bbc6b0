// Package netns makes Linux network namespaces in which to test live capture.
package netns
