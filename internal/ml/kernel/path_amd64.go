package kernel

import "golang.org/x/sys/cpu"

const (
	avx2 codePath = iota + 1
	avx512
)

var pathNames = [...]string{"portable", "avx2", "avx512"}

func detectBestPath() codePath {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return portable
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL:
		return avx512
	default:
		return avx2
	}
}

// choosePanelWidth returns how many of the remaining columns of a product to compute next. It avoids
// a final panel of one vector, which has lower throughput.
func choosePanelWidth(remaining int) int {
	switch {
	case activePath == avx2 && remaining > 24:
		return 16
	case activePath == avx512 && remaining > 80:
		return 64
	case activePath == avx512 && remaining > 64:
		return 48
	default:
		return remaining
	}
}
