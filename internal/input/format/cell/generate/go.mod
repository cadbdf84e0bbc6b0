module github.com/flowsieve/flowsieve/internal/input/format/cell/generate

go 1.27.0

require (
	github.com/flowsieve/flowsieve/internal/ml/kernel/generate v0.0.0
	github.com/mmcloughlin/avo v0.6.0
)

require (
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

replace github.com/flowsieve/flowsieve/internal/ml/kernel/generate => ../../../../ml/kernel/generate
