//go:build !amd64 && !arm64

package kernel

var pathNames = [...]string{"portable"}

func detectBestPath() codePath { return portable }

func choosePanelWidth(remaining int) int { return remaining }
