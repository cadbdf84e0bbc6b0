package neon

import "fmt"

// VectorSize is the size of a vector in bytes.
const VectorSize = 16

// Vector is a virtual vector register. Its methods return it as an operand.
type Vector string

// Arrangement is the size and count of a vector's lanes, or one lane, in the notation of Go's
// assembler.
type Arrangement string

// The arrangements of a whole vector, and of its low half.
const (
	B16 Arrangement = "B16"
	H8  Arrangement = "H8"
	S4  Arrangement = "S4"
	D2  Arrangement = "D2"
	B8  Arrangement = "B8"
	H4  Arrangement = "H4"
	S2  Arrangement = "S2"
)

// As returns v with an arrangement.
func (v Vector) As(arrangement Arrangement) string { return fmt.Sprintf("V%s.%s", v, arrangement) }

// List returns v as a register list of length one.
func (v Vector) List(arrangement Arrangement) string { return "[" + v.As(arrangement) + "]" }

// Float returns v as a floating-point register, which the loads and stores take.
func (v Vector) Float() string { return "F" + string(v) }

// Asm returns v without an arrangement.
func (v Vector) Asm() string { return "V" + string(v) }

// NewVector returns an uninitialised vector.
func (a *Assembler) NewVector() Vector { return Vector(a.newName("{v%d}")) }

// NewZeroVector returns a new vector of zeros.
func (a *Assembler) NewZeroVector() Vector {
	result := a.NewVector()
	a.Emit("VMOVI", 0, result.As(B16))
	return result
}

// LoadConstant returns a vector with the given halves. It is loaded once, at the start of the
// routine, and must not be modified.
func (a *Assembler) LoadConstant(low, high uint64) Vector {
	key := [2]uint64{low, high}
	if _, exists := a.constants[key]; !exists {
		a.constants[key] = a.NewVector()
		operands := []string{fmt.Sprintf("$%#x", low), fmt.Sprintf("$%#x", high), a.constants[key].Asm()}
		a.prologue = append(a.prologue, instruction{"VMOVQ", operands})
	}
	return a.constants[key]
}

// RepeatConstant is [Assembler.LoadConstant] with pattern in every 32-bit lane.
func (a *Assembler) RepeatConstant(pattern uint32) Vector {
	half := uint64(pattern)<<32 | uint64(pattern)
	return a.LoadConstant(half, half)
}

// RepeatByte is [Assembler.LoadConstant] with value in every byte.
func (a *Assembler) RepeatByte(value byte) Vector {
	return a.RepeatConstant(uint32(value) * 0x01010101)
}

// Broadcast returns a new vector with the low bits of src in every lane.
func (a *Assembler) Broadcast(arrangement Arrangement, src Register) Vector {
	result := a.NewVector()
	a.Emit("VDUP", src, result.As(arrangement))
	return result
}

// copyOpcode is the pseudo-instruction that copies a vector to a new one.
const copyOpcode = "COPY"

// Copy returns a new vector that equals src. It costs nothing if src is not used again.
func (a *Assembler) Copy(src Vector) Vector {
	result := a.NewVector()
	a.Emit(copyOpcode, src.As(B16), result.As(B16))
	return result
}

// ApplyTo emits an instruction with left and right in mathematical order, and returns dst.
func (a *Assembler) ApplyTo(dst Vector, opcode string, arrangement Arrangement, left, right Vector) Vector {
	a.Emit(opcode, right.As(arrangement), left.As(arrangement), dst.As(arrangement))
	return dst
}

// Apply is [Assembler.ApplyTo] with a new destination.
func (a *Assembler) Apply(opcode string, arrangement Arrangement, left, right Vector) Vector {
	return a.ApplyTo(a.NewVector(), opcode, arrangement, left, right)
}

// Convert emits an instruction with one source, and returns its new destination.
func (a *Assembler) Convert(opcode string, src Vector, from, to Arrangement) Vector {
	result := a.NewVector()
	a.Emit(opcode, src.As(from), result.As(to))
	return result
}

// Shift emits a shift of each 32-bit lane by bitCount, and returns its new destination.
func (a *Assembler) Shift(opcode string, src Vector, bitCount int) Vector {
	result := a.NewVector()
	a.Emit(opcode, bitCount, src.As(S4), result.As(S4))
	return result
}

// AddScaled adds to sum the 32-bit floats of term, multiplied by the first lane of factor.
func (a *Assembler) AddScaled(sum, term, factor Vector) {
	a.Emit(fmt.Sprintf("VFMLA_BY_ELEMENT(%s, %s, %s)", factor, term, sum))
}

// Load returns a new vector. opcode is FMOVQ for a whole one, or FMOVD or FMOVS, which zero the
// other lanes.
func (a *Assembler) Load(opcode, address string) Vector {
	result := a.NewVector()
	a.Emit(opcode, address, result.Float())
	return result
}

// LoadIndexed is [Assembler.Load] from index bytes after base.
func (a *Assembler) LoadIndexed(opcode string, base, index Register) Vector {
	if opcode != "FMOVQ" {
		return a.Load(opcode, base.Index(index, 0))
	}
	result := a.NewVector()
	a.Emit(fmt.Sprintf("FMOVQ_LOAD_INDEXED(%s, %s, %s)", base[1:], index[1:], result))
	return result
}

// StoreIndexed writes value, or its low lanes, at index bytes after base.
func (a *Assembler) StoreIndexed(opcode string, base, index Register, value Vector) {
	if opcode != "FMOVQ" {
		a.Emit(opcode, value.Float(), base.Index(index, 0))
		return
	}
	a.Emit(fmt.Sprintf("FMOVQ_STORE_INDEXED(%s, %s, %s)", base[1:], index[1:], value))
}

// LoadVectors returns count consecutive vectors, starting offset bytes after base.
func (a *Assembler) LoadVectors(base Register, offset, count int) []Vector {
	vectors := make([]Vector, count)
	for i := range vectors {
		vectors[i] = a.NewVector()
	}
	transferVectors(base, offset, vectors, "FLDPQ", func(opcode, memory, registers string) { a.Emit(opcode, memory, registers) })
	return vectors
}

// StoreVectors writes vectors consecutively, starting offset bytes after base.
func (a *Assembler) StoreVectors(base Register, offset int, vectors ...Vector) {
	transferVectors(base, offset, vectors, "FSTPQ", func(opcode, memory, registers string) { a.Emit(opcode, registers, memory) })
}

func transferVectors(base Register, offset int, vectors []Vector, pairOpcode string, emit func(opcode, memory, registers string)) {
	for ; len(vectors) >= 2; vectors = vectors[2:] {
		emit(pairOpcode, base.Offset(offset), fmt.Sprintf("(%s, %s)", vectors[0].Float(), vectors[1].Float()))
		offset += 2 * VectorSize
	}
	if len(vectors) == 1 {
		emit("FMOVQ", base.Offset(offset), vectors[0].Float())
	}
}

// Narrow returns the low byte of each 32-bit lane of four vectors.
func (a *Assembler) Narrow(vectors []Vector) Vector {
	return a.Apply("VUZP1", B16, a.Apply("VUZP1", H8, vectors[0], vectors[1]), a.Apply("VUZP1", H8, vectors[2], vectors[3]))
}

// ExtractMaskBits returns a vector whose bit i is set if byte i of masks is. masks are at most eight
// results of a byte comparison. The bits beyond them are undefined.
func (a *Assembler) ExtractMaskBits(masks ...Vector) Vector {
	const bitWeights = 0x8040201008040201
	var sums []Vector
	for _, mask := range masks {
		sums = append(sums, a.Apply("VAND", B16, mask, a.LoadConstant(bitWeights, bitWeights)))
	}
	// Three rounds of pairwise addition sum each eight bytes.
	for range 3 {
		var halved []Vector
		for i := 0; i < len(sums); i += 2 {
			halved = append(halved, a.Apply("VADDP", B16, sums[i], sums[min(i+1, len(sums)-1)]))
		}
		sums = halved
	}
	return sums[0]
}
