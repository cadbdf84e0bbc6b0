// Command generate writes the kernel package's AVX-512, AVX2 and NEON assembly, and the Go code
// that dispatches to it. The element-wise routines have one description for all three. The others
// have one for x86-64 and one for arm64, whose loops, addressing and tails differ.
//
// It is a separate module so that flowsieve does not depend on avo. Run it with "go generate
// ./internal/ml/kernel".
package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"text/template"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

// These must equal the constants of the kernel package, whose tests detect a mismatch.
const (
	pointsPerBlock = 64
	tileRowCount   = 128
	valuesPerBlock = 32
	leavesPerGroup = 16
)

const (
	floatSize     = 4
	cacheLineSize = 64
	lengthOffset  = 8 // offset of the length in a slice header
	// maxProductTileRows is the height of a full tile of a matrix product.
	maxProductTileRows = 6
)

// A routine takes a pointer to the kernel package's argument struct ArgsType, and has a Go
// implementation there named Name+"Portable".
type routine struct {
	Name, ArgsType string
	// HasAVX512 is false if the AVX-512 path uses the AVX2 code. Wider byte operations would need
	// AVX-512BW.
	HasAVX512 bool
	emitX86   func(*x86Assembler)
	emitNEON  func(*neonAssembler)
}

var routines = append([]routine{
	{"multiplyPanel", "productArgs", true, (*x86Assembler).emitPanel, (*neonAssembler).emitPanel},
	{"computeDistances", "distanceArgs", true, (*x86Assembler).emitDistances, (*neonAssembler).emitDistances},
	{"squaredErrors", "grid", true, (*x86Assembler).emitSquaredErrors, (*neonAssembler).emitSquaredErrors},
	{"transpose", "grid", true, (*x86Assembler).emitTranspose, (*neonAssembler).emitTranspose},
	{"prefetch", "prefetchArgs", true, (*x86Assembler).emitPrefetch, (*neonAssembler).emitPrefetch},
	{"route", "routeArgs", false, (*x86Assembler).emitRoute, (*neonAssembler).emitRoute},
	{"addLeafValues", "leafArgs", false, (*x86Assembler).emitAddLeafValues, (*neonAssembler).emitAddLeafValues},
	{"findBins", "binArgs", false, (*x86Assembler).emitFindBins, (*neonAssembler).emitFindBins},
	{"quantise", "quantiseArgs", false, (*x86Assembler).emitQuantise, (*neonAssembler).emitQuantise},
}, elementwiseRoutines...)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate KERNEL-DIRECTORY")
	}
	if err := generateFiles(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generateFiles(directory string) error {
	for name, render := range map[string]func() ([]byte, error){
		"avx2_amd64.s":      avx2.renderAssembly,
		"avx512_amd64.s":    avx512.renderAssembly,
		"neon_arm64.s":      renderNEONAssembly,
		"dispatch_amd64.go": func() ([]byte, error) { return renderGoSource(x86Dispatch) },
		"dispatch_arm64.go": func() ([]byte, error) { return renderGoSource(neonDispatch) },
		"dispatch_other.go": func() ([]byte, error) { return renderGoSource(portableDispatch) },
	} {
		text, err := render()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(directory, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// evexOnly matches the registers that avo would allocate, but AVX2 lacks, if a routine needed
// more than sixteen.
var evexOnly = regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`)

func (set instructionSet) renderAssembly() ([]byte, error) {
	asm := newX86Assembler(set)
	for _, routine := range routines {
		if set == avx512 && !routine.HasAVX512 {
			continue
		}
		asm.Function(routine.Name + set.name)
		asm.Attributes(attr.NOSPLIT)
		asm.SignatureExpr("func(args *byte)")
		asm.args = asm.Load(asm.Param("args"), asm.GP64())
		routine.emitX86(asm)
		asm.VZEROUPPER()
		asm.RET()
	}
	file, err := asm.Result()
	if err != nil {
		return nil, err
	}
	file.Includes = append(file.Includes, "go_asm.h")
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: "./generate"}).Print(file)
	if set == avx2 && evexOnly.Match(text) {
		return nil, errors.New("a routine needs more than 16 vector registers")
	}
	return text, err
}

func newX86Assembler(set instructionSet) *x86Assembler {
	asm := &x86Assembler{Context: build.NewContext(), instructionSet: set, constants: map[uint32]int{}}
	asm.declareData()
	return asm
}

func renderNEONAssembly() ([]byte, error) {
	asm := new(neonAssembler)
	for _, routine := range routines {
		const pointerSize = 8
		err := asm.AddRoutine(routine.Name+"NEON", pointerSize, func() {
			asm.args = asm.Compute("MOVD", "args+0(FP)")
			routine.emitNEON(asm)
		})
		if err != nil {
			return nil, err
		}
	}
	return asm.Bytes(), nil
}

const neonDispatch = `package kernel
{{range .}}
//go:noescape
func {{.Name}}NEON(args *{{.ArgsType}})

func {{.Name}}(args *{{.ArgsType}}) {
	if activePath == neon {
		{{.Name}}NEON(args)
	} else {
		{{.Name}}Portable(args)
	}
}
{{end}}`

const x86Dispatch = `package kernel
{{range .}}{{if .HasAVX512}}
//go:noescape
func {{.Name}}AVX512(args *{{.ArgsType}})
{{end}}
//go:noescape
func {{.Name}}AVX2(args *{{.ArgsType}})

func {{.Name}}(args *{{.ArgsType}}) {
	switch activePath {
	{{if .HasAVX512}}case avx512:
		{{.Name}}AVX512(args)
	case avx2:{{else}}case avx512, avx2:{{end}}
		{{.Name}}AVX2(args)
	default:
		{{.Name}}Portable(args)
	}
}
{{end}}`

const portableDispatch = `//go:build !amd64 && !arm64

package kernel
{{range .}}
func {{.Name}}(args *{{.ArgsType}}) { {{.Name}}Portable(args) }
{{end}}`

func renderGoSource(text string) ([]byte, error) {
	source := bytes.NewBufferString("// Code generated by ./generate. DO NOT EDIT.\n\n")
	if err := template.Must(template.New("").Parse(text)).Execute(source, routines); err != nil {
		return nil, err
	}
	return format.Source(source.Bytes())
}
