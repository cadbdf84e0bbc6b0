package kernel

// Gather sets row i of dst to row rows[i] of src. The two must not overlap.
func Gather(dst, src Matrix, rows []int32) {
	// Prefetching every row first overlaps their cache misses.
	for _, row := range rows {
		prefetch(&prefetchArgs{src.Row(int(row))})
	}
	for i, row := range rows {
		copy(dst.Row(i), src.Row(int(row)))
	}
}

// prefetchArgs holds the arguments of prefetch.
type prefetchArgs struct{ data []float32 }

func prefetchPortable(*prefetchArgs) {}
