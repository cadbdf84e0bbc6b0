package stitch

// SetMaxInMemoryLegs sets the number of legs above which they spill to a spool.
func (p *Stitcher) SetMaxInMemoryLegs(count int) { p.maxInMemoryLegs = count }
